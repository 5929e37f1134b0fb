#include "process/live_system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/shortage.h"
#include "system/process_memory.h"

/* The kernel breaks a lease 45 s after the first attempt to open the file, unless fs.lease-break-time is changed. */
#define LEASE_WAIT_NS (60 * NS_PER_SECOND)
#define LEASE_RETRY_US 10000

static char *map_files_path(uint32_t id, const struct kernel_mapping *mapping)
{
	return format_string("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, id, mapping->start, mapping->end);
}

/* Only inodes are compared, because on overlayfs and btrfs stat() reports another device than the mapping does. */
static bool is_mapped_file(int fd, const struct mapping_origin *origin, struct stat *status)
{
	return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) && status->st_ino == origin->mapping.inode;
}

/* /proc/PID/map_files reaches even a deleted file, but only while the mapping keeps its exact range. */
static int open_through_process(const struct mapping_origin *origin, uint32_t tid)
{
	AUTO_FREE char *link = map_files_path(tid, &origin->mapping);
	/* Opening a device can have side effects, so the file's type is checked through O_PATH first. */
	AUTO_CLOSE int handle = OPEN_WITH_SPARES(open(link, O_PATH | O_CLOEXEC));
	struct stat status;
	if (handle < 0 || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	/* A mapping that /proc listed a moment ago needs no inode check, which some file systems would fail. */
	if (origin->time_ns && !is_mapped_file(handle, origin, &status))
		return -1;
	AUTO_FREE char *reopened = format_string("/proc/self/fd/%d", handle);
	return OPEN_WITH_SPARES(open(reopened, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

/* A file that was written after the mapping was made is a new file that reuses the inode number. */
static bool is_newer_than_mapping(const struct stat *status, const struct mapping_origin *origin)
{
	uint64_t modified_ns = timespec_to_ns(status->st_mtim);
	return origin->time_ns && modified_ns > monotonic_to_unix_ns(origin->time_ns) &&
	       modified_ns <= clock_read_ns(CLOCK_REALTIME);
}

static int open_by_path(const struct mapping_origin *origin)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct error *error = origin->root ? target_root_open_file(origin->root, origin->mapping.path, &fd) : NULL;
	int failure = error ? error_errno(error) : ENOENT;
	error_free(error);
	if (is_mapped_file(fd, origin, &status) && !is_newer_than_mapping(&status, origin))
		return take_fd(&fd);
	errno = failure;
	return -1;
}

/* Without privileges, /proc/PID/exe is the only way to a program whose file has been deleted. */
static int open_executable(const struct mapping_origin *origin)
{
	AUTO_FREE char *link = format_string("/proc/%u/exe", origin->tid);
	AUTO_CLOSE int fd = OPEN_WITH_SPARES(open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	struct stat status;
	return is_mapped_file(fd, origin, &status) ? take_fd(&fd) : -1;
}

/*
 * If a lease or a lack of descriptors or memory stopped one way of opening the file, the next way would fail too, and
 * its errno would hide the real cause.
 */
static bool should_try_next_way(int fd)
{
	return fd < 0 && errno != EWOULDBLOCK && !is_shortage(errno);
}

int mapping_open(const struct mapping_origin *origin)
{
	errno = ENOENT;
	int fd = open_through_process(origin, origin->tid);
	if (should_try_next_way(fd) && origin->tid != origin->pid)
		fd = open_through_process(origin, origin->pid);
	if (should_try_next_way(fd))
		fd = open_by_path(origin);
	return should_try_next_way(fd) ? open_executable(origin) : fd;
}

static int open_after_lease(const struct mapping_origin *origin)
{
	for (uint64_t end_ns = monotonic_ns() + LEASE_WAIT_NS;; usleep(LEASE_RETRY_US)) {
		int fd = mapping_open(origin);
		if (fd >= 0 || errno != EWOULDBLOCK || monotonic_ns() > end_ns)
			return fd;
	}
}

static bool may_open_map_files(const struct mapping_origin *origin)
{
	AUTO_FREE char *link = map_files_path(origin->pid, &origin->mapping);
	AUTO_CLOSE int handle = open(link, O_PATH | O_CLOEXEC);
	return handle >= 0 || errno != EPERM;
}

static struct error *explain_missing_file(const struct mapping_origin *origin)
{
	if (!may_open_map_files(origin))
		return error_new("it was deleted or replaced, and only root can still open it (record with sudo)");
	return error_new("it was deleted, replaced or unmounted before spperf could open it (keep it in place while "
	                 "you record)");
}

/* Takes the error from opening the file by its path. */
static struct error *explain_failure(const struct mapping_origin *origin, struct error *error)
{
	int number = error_errno(error);
	if (!number)
		return error;
	error_free(error);
	if (number == ENOENT || number == ENOTDIR)
		return explain_missing_file(origin);
	if (number == EACCES && target_root_is_on_user_mount(origin->root, origin->mapping.path))
		return error_new("it is on a FUSE mount that refused both spperf and user %u, or that lies inside a "
		                 "user namespace (run a copy from another file system)",
		                 target_root_uid(origin->root));
	if (number == EACCES)
		return error_new("user %u may not read it (make it readable%s)", target_root_uid(origin->root),
		                 geteuid() ? ", or record with sudo" : " for that user");
	if (number == EWOULDBLOCK)
		return error_new("another process kept a lease on it");
	errno = number;
	error = error_from_errno("opening it failed");
	return is_shortage(number) ? error_remedy(error, "%s", shortage_remedy(number)) : error;
}

/* The last way to open a file, which also enters the FUSE mounts of the target's user. */
static struct error *open_on_any_mount(const struct mapping_origin *origin, int *fd, struct stat *status)
{
	if (!origin->root)
		return error_new("its process had ended, or spperf may not examine that process");
	AUTO_CLOSE int opened = -1;
	struct error *error = target_root_open_on_any_mount(origin->root, origin->mapping.path, &opened, status);
	if (error)
		return explain_failure(origin, error);
	if (status->st_ino != origin->mapping.inode || is_newer_than_mapping(status, origin))
		return explain_missing_file(origin);
	*fd = take_fd(&opened);
	return NULL;
}

static struct error *open_mapped_file(const struct mapping_origin *origin, int *fd, struct stat *status)
{
	*fd = open_after_lease(origin);
	if (*fd >= 0 && fstat(*fd, status) == 0)
		return NULL;
	if (!should_try_next_way(*fd) && *fd < 0)
		return explain_failure(origin, error_from_errno("cannot open %s", origin->mapping.path));
	cleanup_fd(fd);
	return open_on_any_mount(origin, fd, status);
}

static bool is_still_mapped(const struct mapping_origin *origin)
{
	AUTO_FREE char *link = map_files_path(origin->pid, &origin->mapping);
	struct stat status;
	return lstat(link, &status) == 0;
}

static struct target_root *open_root(uint32_t tid)
{
	struct target_root *root = NULL;
	error_free(target_root_open((pid_t)tid, &root));
	return root;
}

static bool is_gone(uint32_t pid)
{
	/* Signal 0 is never delivered. It only tests whether the process exists. */
	return kill((pid_t)pid, 0) != 0 && errno == ESRCH;
}

static struct process_identity identify(uint32_t pid)
{
	struct process_status status;
	if (!procfs_status(pid, &status))
		return (struct process_identity){ 0 };
	return (struct process_identity){ .inner_pid = status.inner_pid,
		                          .started_unix_ns = procfs_started_unix_ns(pid),
		                          .forked_from =
		                                  procfs_is_fork_of(pid, status.parent_pid) ? status.parent_pid : 0 };
}

const struct system_access live_system = {
	.now_ns = monotonic_ns,
	.open_mapped_file = open_mapped_file,
	.is_still_mapped = is_still_mapped,
	.open_root = open_root,
	.find_live_thread = procfs_live_thread,
	.visit_mappings = procfs_visit_mappings,
	.visit_all_mappings = procfs_visit_all_mappings,
	.count_touched_bytes = process_memory_count_touched,
	.is_gone = is_gone,
	.identify = identify,
	.read_memory = process_memory_read,
	.read_ranges = process_memory_read_ranges,
};
