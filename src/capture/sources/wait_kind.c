#include "capture/sources/wait_kind.h"

#include <sys/syscall.h>

/* These system calls are missing from older headers. Each has the same number on every architecture. */
enum {
	CALL_EPOLL_PWAIT2 = 441,
	CALL_FUTEX_WAITV = 449,
	CALL_FUTEX_WAKE = 454,
	CALL_FUTEX_WAIT = 455,
};

static enum wait_kind kind_of_call(const struct system_call *call)
{
	switch (call->number) {
	case SYS_futex:
	case CALL_FUTEX_WAITV:
	case CALL_FUTEX_WAIT:
	case SYS_flock:
	case SYS_fcntl:
	case SYS_semop:
	case SYS_semtimedop:
		return WAIT_LOCK;
#ifdef SYS_pause
	case SYS_pause:
#endif
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return WAIT_SLEEP;
		/* A select() or poll() with no descriptors is a portable way to sleep. */
#ifdef SYS_select
	case SYS_select:
#endif
	case SYS_pselect6:
		return (int)call->arguments[0] ? WAIT_IO : WAIT_SLEEP;
#ifdef SYS_poll
	case SYS_poll:
#endif
	case SYS_ppoll:
		return (int)call->arguments[1] ? WAIT_IO : WAIT_SLEEP;
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
	case SYS_open:
#endif
	case SYS_epoll_pwait:
	case CALL_EPOLL_PWAIT2:
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_preadv2:
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_sendfile:
	case SYS_splice:
	case SYS_copy_file_range:
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_openat:
	case SYS_fsync:
	case SYS_fdatasync:
	case SYS_sync:
	case SYS_syncfs:
	case SYS_sync_file_range:
	case SYS_msync:
	case SYS_msgrcv:
	case SYS_msgsnd:
	case SYS_mq_timedreceive:
	case SYS_mq_timedsend:
	case SYS_io_getevents:
	case SYS_io_pgetevents:
	case SYS_io_uring_enter:
		return WAIT_IO;
	default:
		return WAIT_OTHER;
	}
}

/* Whether the waker was in a system call that wakes a futex. A thread's exit does, for the thread that joins it. */
static bool wakes_futex(const struct wait_details *wait)
{
	return wait->waker_call == SYS_futex || wait->waker_call == CALL_FUTEX_WAKE || wait->waker_call == SYS_exit ||
	       wait->waker_call == SYS_exit_group;
}

struct wait_cause wait_cause_of(const struct wait_details *wait)
{
	if (wait->was_preempted)
		return (struct wait_cause){ .kind = WAIT_PREEMPTED };
	if (wait->waits_for_disk)
		return (struct wait_cause){ .kind = WAIT_IO };
	struct wait_cause cause = { .kind = kind_of_call(&wait->call) };
	cause.has_waker = wait->was_woken && wait->waker_call >= 0 && cause.kind != WAIT_SLEEP;
	if (wait->call.number != SYS_futex && wait->call.number != CALL_FUTEX_WAIT)
		return cause;
	/*
	 * If no futex call woke the thread, the wait timed out, and counts as a sleep. Java, Go and timed waits on
	 * condition variables all sleep in this way.
	 */
	if (wait->was_woken && !wakes_futex(wait))
		return (struct wait_cause){ .kind = WAIT_SLEEP };
	cause.lock_address = wait->call.arguments[0];
	return cause;
}
