#include "base/user_mount.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/shortage.h"

/* The child keeps two descriptors, under these numbers. */
enum {
	CHILD_SOCKET,
	CHILD_ROOT,
	CHILD_FD_COUNT
};

/* What the child sends, together with the descriptor if `failure` is 0. */
struct open_reply {
	int failure;
	struct stat status;
};

union descriptor_message {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

bool is_on_user_mount(int fd)
{
	struct stat status;
	struct statfs file_system;
	return fstat(fd, &status) != 0 && errno == EACCES && fstatfs(fd, &file_system) == 0 &&
	       file_system.f_type == FUSE_SUPER_MAGIC;
}

/*
 * Renumbers the descriptors that the child needs, and closes all others. The user can stop the child, and a stopped
 * child must not keep the recorder's probes and perf events alive.
 */
static bool keep_only(int fds[CHILD_FD_COUNT])
{
	for (int i = 0; i < CHILD_FD_COUNT; i++)
		if (fds[i] < CHILD_FD_COUNT && (fds[i] = fcntl(fds[i], F_DUPFD, CHILD_FD_COUNT)) < 0)
			return false;
	for (int i = 0; i < CHILD_FD_COUNT; i++)
		if (dup2(fds[i], i) < 0)
			return false;
	return syscall(SYS_close_range, CHILD_FD_COUNT, ~0u, 0) == 0;
}

/*
 * The child has a copy of the recorder's memory, so the user must never be able to trace it. The kernel forbids tracing
 * while the child has capabilities that the user lacks, so the child keeps those until it is marked as not dumpable.
 */
static bool become(const struct mount_user *user)
{
	if (prctl(PR_SET_KEEPCAPS, 1) != 0 || syscall(SYS_setgroups, arrlenu(user->groups), user->groups) != 0 ||
	    syscall(SYS_setresgid, user->gid, user->gid, user->gid) != 0 ||
	    syscall(SYS_setresuid, user->uid, user->uid, user->uid) != 0)
		return false;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	return prctl(PR_SET_DUMPABLE, 0) == 0 && syscall(SYS_capset, &header, none) == 0;
}

/*
 * Opening a device or a FIFO can have side effects, and the user can change where the path leads at any moment. So the
 * path is resolved once, with O_PATH, and that same inode is reopened through /proc.
 */
static int open_regular(const char *path, struct stat *status)
{
	_Static_assert(CHILD_FD_COUNT == 2, "the link below names the first free descriptor");
	struct open_how how = { .flags = O_PATH, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int located = (int)syscall(SYS_openat2, CHILD_ROOT, path, &how, sizeof(how));
	if (located < 0 || fstat(located, status) != 0)
		return -1;
	if (!S_ISREG(status->st_mode)) {
		errno = ENODEV;
		return -1;
	}
	return open("/proc/self/fd/2", O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

/* Runs after fork() in a process with threads, so it may call only async-signal-safe functions. */
static _Noreturn void run_child(const struct mount_user *user, int socket, int root_fd, const char *path, pid_t parent)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (!keep_only((int[]){ socket, root_fd }))
		_exit(1);
	struct open_reply reply = { 0 };
	/* A change of credentials clears the parent-death signal, so that signal is set afterwards. */
	int fd = become(user) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent
	                 ? open_regular(path, &reply.status)
	                 : -1;
	reply.failure = fd < 0 ? errno : 0;

	union descriptor_message control = {
		.header = { .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS }
	};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	struct msghdr message = { .msg_iov = &(struct iovec){ &reply, sizeof(reply) },
		                  .msg_iovlen = 1,
		                  .msg_control = &control,
		                  .msg_controllen = fd < 0 ? 0 : sizeof(control) };
	_exit(sendmsg(CHILD_SOCKET, &message, 0) < 0);
}

static int receive_descriptor(int socket, struct stat *status)
{
	/* The reply keeps this value if the child ends without sending one. */
	struct open_reply reply = { .failure = EACCES };
	union descriptor_message control = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &reply, sizeof(reply) },
		                  .msg_iovlen = 1,
		                  .msg_control = &control,
		                  .msg_controllen = sizeof(control) };
	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0)
		return -1;
	int fd = -1;
	if (control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	*status = reply.status;
	/* The kernel drops a descriptor for which the receiver has no room. */
	errno = reply.failure ?: EMFILE;
	return fd;
}

/*
 * The kernel refuses our reads if our uid does not exist in the mount's user namespace. Only a direct read shows that,
 * since any other may be served from the page cache.
 */
static bool refuses_our_reads(int fd)
{
	int flags = fcntl(fd, F_GETFL);
	char byte;
	bool is_refused = fcntl(fd, F_SETFL, flags | O_DIRECT) == 0 && pread(fd, &byte, 1, 0) < 0 && errno == EOVERFLOW;
	fcntl(fd, F_SETFL, flags);
	return is_refused;
}

static int open_in_child(const struct mount_user *user, int root_fd, const char *path, struct stat *status)
{
	int sockets[2];
	if (OPEN_WITH_SPARES(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets)) != 0)
		return -1;
	AUTO_CLOSE int ours = sockets[0];
	pid_t parent = getpid(), child = fork();
	if (child == 0)
		run_child(user, sockets[1], root_fd, path, parent);
	cleanup_fd(&sockets[1]);
	if (child < 0)
		return -1;
	int fd = receive_descriptor(ours, status), failure = errno;
	kill(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (fd >= 0 && refuses_our_reads(fd)) {
		cleanup_fd(&fd);
		failure = EACCES;
	}
	errno = failure;
	if (fd < 0)
		shortage_note();
	return fd;
}

/* A child that waits for its mount keeps its copy of the recorder's memory, so only a few may exist at once. */
static sem_t child_slots;

static void init_child_slots(void)
{
	sem_init(&child_slots, 0, USER_MOUNT_CHILD_LIMIT);
}

int user_mount_open(const struct mount_user *user, int root_fd, const char *path, struct stat *status)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, init_child_slots);
	TEMP_FAILURE_RETRY(sem_wait(&child_slots));
	int fd = open_in_child(user, root_fd, path, status);
	sem_post(&child_slots);
	return fd;
}
