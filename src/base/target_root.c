#include "base/target_root.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/shortage.h"
#include "base/user_mount.h"

#define RESOLVE_AS_TARGET (RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS)
#define READING_CAPABILITIES (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH))

/* The credentials that decide which files a thread may open. */
struct file_credentials {
	uid_t uid;
	gid_t gid;
	ARRAY(gid_t) groups;
	/* The subset of READING_CAPABILITIES that is in effect. */
	uint32_t overrides;
	/* The real, effective, saved and file-system ids are not all the same, as in a set-user-ID program. */
	bool has_mixed_ids;
};

struct target_root {
	atomic_uint references;
	int directory_fd;
	/* Keeps the mount namespace alive. Otherwise a container's mounts would go away when its last process exits. */
	int namespace_fd;
	struct file_credentials credentials;
};

static ARRAY(gid_t) parse_ids(const char *text)
{
	ARRAY(gid_t) ids = NULL;
	for (char *end;; text = end) {
		gid_t id = strtoul(text, &end, 10);
		if (end == text)
			return ids;
		arrput(ids, id);
	}
}

/* Parses the "Uid:" or "Gid:" line of a status file, which lists the real, effective, saved and file-system ids. */
static bool parse_file_system_id(const char *text, unsigned *id, bool *has_mixed_ids)
{
	AUTO_ARRAY(gid_t) ids = parse_ids(text);
	if (arrlen(ids) != 4)
		return false;
	*id = ids[3];
	*has_mixed_ids |= ids[0] != *id || ids[1] != *id || ids[2] != *id;
	return true;
}

static bool read_credentials(const char *task, struct file_credentials *credentials)
{
	AUTO_FREE char *path = format_string("%s/status", task);
	AUTO(fclose) FILE *status = fopen_with_spares(path);
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	int found = 0;
	while (status && getline(&line, &capacity, status) > 0) {
		if (strncmp(line, "Uid:", 4) == 0)
			found += parse_file_system_id(line + 4, &credentials->uid, &credentials->has_mixed_ids);
		else if (strncmp(line, "Gid:", 4) == 0)
			found += parse_file_system_id(line + 4, &credentials->gid, &credentials->has_mixed_ids);
		else if (strncmp(line, "Groups:", 7) == 0 && !credentials->groups)
			credentials->groups = parse_ids(line + 7);
		/* Only root's capabilities count, because another user's may be valid only inside a user namespace. */
		else if (strncmp(line, "CapEff:", 7) == 0 && credentials->uid == 0)
			credentials->overrides = strtoull(line + 7, NULL, 16) & READING_CAPABILITIES;
	}
	return found == 2;
}

static int open_below(const char *task, const char *name, int flags)
{
	AUTO_FREE char *path = format_string("%s/%s", task, name);
	return OPEN_WITH_SPARES(open(path, flags | O_CLOEXEC));
}

struct error *target_root_open(pid_t pid, struct target_root **out)
{
	AUTO_FREE char *task = format_string("/proc/%d", pid);
	AUTO(target_root_release) struct target_root *root = NEW(struct target_root);
	root->references = 1;
	root->namespace_fd = open_below(task, "ns/mnt", O_RDONLY);
	root->directory_fd = open_below(task, "root", O_PATH | O_DIRECTORY);
	if (root->directory_fd < 0)
		return error_from_errno("cannot open the root directory of process %d", pid);
	if (!read_credentials(task, &root->credentials))
		return error_new("cannot tell which user process %d runs as", pid);
	*out = TAKE(root);
	return NULL;
}

struct target_root *target_root_retain(struct target_root *root)
{
	if (root)
		root->references++;
	return root;
}

void target_root_release(struct target_root *root)
{
	if (!root || --root->references)
		return;
	cleanup_fd(&root->directory_fd);
	cleanup_fd(&root->namespace_fd);
	arrfree(root->credentials.groups);
	free(root);
}

/* Reads only the attributes that the kernel has cached, so that a slow file system cannot block the call. */
static bool read_inode(int fd, struct statx *status)
{
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, status) == 0;
}

static bool same_file(int left_fd, int right_fd)
{
	struct statx left, right;
	return read_inode(left_fd, &left) && read_inode(right_fd, &right) && left.stx_ino == right.stx_ino &&
	       left.stx_dev_major == right.stx_dev_major && left.stx_dev_minor == right.stx_dev_minor;
}

static bool same_credentials(const struct file_credentials *left, const struct file_credentials *right)
{
	size_t count = arrlenu(left->groups);
	return left->uid == right->uid && left->gid == right->gid && left->overrides == right->overrides &&
	       left->has_mixed_ids == right->has_mixed_ids && count == arrlenu(right->groups) &&
	       (!count || memcmp(left->groups, right->groups, count * sizeof(gid_t)) == 0);
}

bool target_root_equal(const struct target_root *left, const struct target_root *right)
{
	if (!left || !right)
		return left == right;
	return same_credentials(&left->credentials, &right->credentials) &&
	       same_file(left->directory_fd, right->directory_fd) && same_file(left->namespace_fd, right->namespace_fd);
}

uid_t target_root_uid(const struct target_root *root)
{
	return root ? root->credentials.uid : geteuid();
}

/* Returns an O_PATH descriptor, or -1. */
static int locate(int directory_fd, uint64_t resolve, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = resolve };
	int located = -1;
	/* openat2() fails with EAGAIN if a rename or mount anywhere on the machine raced with resolving a `..`. */
	for (int attempt = 0; attempt < 8 && located < 0 && (attempt == 0 || errno == EAGAIN); attempt++)
		located = OPEN_WITH_SPARES((int)syscall(SYS_openat2, directory_fd, path, &how, sizeof(how)));
	return located;
}

/*
 * Opening a device or a FIFO can block or have side effects. The path is therefore resolved with O_PATH first, and
 * after the check of its type that same inode is reopened through /proc.
 */
static struct error *open_regular(int directory_fd, uint64_t resolve, const char *path, int *fd)
{
	AUTO_CLOSE int located = locate(directory_fd, resolve, path);
	struct stat status;
	if (located < 0 || fstat(located, &status) != 0)
		return error_from_errno("cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_new("cannot open %s: not a regular file", path);

	AUTO_FREE char *link = format_string("/proc/thread-self/fd/%d", located);
	*fd = OPEN_WITH_SPARES(open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
	return *fd < 0 ? error_from_errno("cannot open %s", path) : NULL;
}

struct thread_permissions {
	struct file_credentials credentials;
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
};

static bool transfer_capabilities(long system_call, struct thread_permissions *rights)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	return syscall(system_call, &header, rights->capabilities) == 0;
}

static bool get_permissions(struct thread_permissions *rights)
{
	rights->credentials = (struct file_credentials){ .uid = setfsuid(-1), .gid = setfsgid(-1) };
	int count = getgroups(0, NULL);
	if (count > 0 && getgroups(count, arraddnptr(rights->credentials.groups, count)) != count)
		return false;
	return transfer_capabilities(SYS_capget, rights);
}

/* Changes only the calling thread. It uses the raw system call, because glibc's setgroups() changes all threads. */
static bool set_permissions(struct thread_permissions *rights)
{
	const struct file_credentials *credentials = &rights->credentials;
	bool has_groups = syscall(SYS_setgroups, arrlenu(credentials->groups), credentials->groups) == 0;
	setfsgid(credentials->gid);
	setfsuid(credentials->uid);
	bool has_ids = (uid_t)setfsuid(-1) == credentials->uid && (gid_t)setfsgid(-1) == credentials->gid;
	/*
	 * Without privileges setgroups() fails. That is harmless if the target runs as our own user, because our groups
	 * then give that user no new access.
	 */
	return transfer_capabilities(SYS_capset, rights) && has_ids && (has_groups || credentials->uid == getuid());
}

/* Runs `work` with the target's permissions. */
static struct error *act_as_target(const struct target_root *root, const char *path,
                                   struct error *(*work)(const struct target_root *root, const char *path, int *fd),
                                   int *fd)
{
	struct thread_permissions ours;
	bool known = get_permissions(&ours);
	AUTO_ARRAY(gid_t) our_groups = ours.credentials.groups;
	if (!known)
		return error_from_errno("cannot open %s with its process's rights", path);

	struct thread_permissions theirs = ours;
	theirs.credentials = root->credentials;
	theirs.capabilities[0].effective &= ~READING_CAPABILITIES | root->credentials.overrides;
	struct error *error = set_permissions(&theirs) ? work(root, path, fd)
	                                               : error_new("cannot open %s as user %u (run with sudo)", path,
	                                                           root->credentials.uid);
	ours.credentials.groups = our_groups;
	set_permissions(&ours);
	return error;
}

static struct error *open_in_root(const struct target_root *root, const char *path, int *fd)
{
	return open_regular(root->directory_fd, RESOLVE_AS_TARGET, path, fd);
}

struct error *target_root_open_file(const struct target_root *root, const char *path, int *fd)
{
	return root ? act_as_target(root, path, open_in_root, fd) : open_regular(AT_FDCWD, 0, path, fd);
}

/* Gives an O_PATH descriptor for the longest beginning of the path that is not denied, or -1. */
static struct error *locate_last_allowed(const struct target_root *root, const char *path, int *fd)
{
	AUTO_FREE char *prefix = copy_string(path);
	while ((*fd = locate(root->directory_fd, RESOLVE_AS_TARGET, *prefix ? prefix : "/")) < 0 && errno == EACCES) {
		char *slash = strrchr(prefix, '/');
		if (!slash)
			break;
		*slash = '\0';
	}
	return NULL;
}

bool target_root_is_on_user_mount(const struct target_root *root, const char *path)
{
	AUTO_CLOSE int fd = -1;
	if (root)
		error_free(act_as_target(root, path, locate_last_allowed, &fd));
	return fd >= 0 && is_on_user_mount(fd);
}

struct error *target_root_open_on_any_mount(const struct target_root *root, const char *path, int *fd,
                                            struct stat *status)
{
	struct error *error = target_root_open_file(root, path, fd);
	if (!error)
		return fstat(*fd, status) == 0 ? NULL : error_from_errno("cannot open %s", path);
	/* The kernel keeps a process with mixed ids out of such a mount too. */
	if (error_errno(error) != EACCES || !target_root_is_on_user_mount(root, path) ||
	    root->credentials.has_mixed_ids)
		return error;
	error_free(error);
	struct mount_user user = { root->credentials.uid, root->credentials.gid, root->credentials.groups };
	*fd = user_mount_open(&user, root->directory_fd, path, status);
	return *fd < 0 ? error_from_errno("cannot open %s", path) : NULL;
}
