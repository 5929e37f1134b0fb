#include "capture/sources/wait_kind.h"

#include "capture/sources/system_calls.h"

/* Returns the call with a 64-bit number, and in place of restart_syscall() the call that it resumes. */
static struct system_call original_call(struct system_call call)
{
	call.number = native_system_call(call.number);
	if (call.number == SYS_restart_syscall)
		call.number = call.restarted == RESTARTED_FUTEX  ? SYS_futex
		              : call.restarted == RESTARTED_POLL ? SYS_ppoll
		                                                 : SYS_nanosleep;
	return call;
}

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
	case SYS_vmsplice:
	case SYS_tee:
	case SYS_copy_file_range:
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_openat:
	case CALL_OPENAT2:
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
static bool wakes_futex(int32_t number)
{
	return number == SYS_futex || number == SYSTEM_CALL_FUTEX_WAKE || number == SYSTEM_CALL_FUTEX_REQUEUE ||
	       number == SYS_io_uring_enter || number == SYS_exit || number == SYS_exit_group;
}

/* The timeout is the fourth argument, except in futex_wait(), where it comes too late to have been recorded. */
static bool is_futex_wait_with_timeout(const struct system_call *call)
{
	return call->number == CALL_FUTEX_WAIT ||
	       ((call->number == SYS_futex || call->number == CALL_FUTEX_WAITV) && call->arguments[3]);
}

struct wait_cause wait_cause_of(const struct wait_details *wait)
{
	if (wait->was_preempted)
		return (struct wait_cause){ .kind = WAIT_PREEMPTED };
	if (wait->was_stopped)
		return (struct wait_cause){ .kind = WAIT_OTHER };
	if (wait->waits_for_disk)
		return (struct wait_cause){ .kind = WAIT_IO };
	struct system_call call = original_call(wait->call);
	struct wait_cause cause = { .kind = kind_of_call(&call) };
	bool is_on_one_futex = call.number == SYS_futex || call.number == CALL_FUTEX_WAIT;
	if (!is_on_one_futex && call.number != CALL_FUTEX_WAITV)
		return cause;
	/*
	 * If neither a futex call nor a signal woke the thread, the wait timed out, and counts as a sleep. Java, Go and
	 * timed waits on condition variables all sleep in this way.
	 */
	bool was_released = wait->origin == WAKE_BY_THREAD && wakes_futex(native_system_call(wait->waker_call));
	if (wait->origin != WAKE_NONE && !was_released && !wait->was_interrupted && is_futex_wait_with_timeout(&call))
		cause.kind = WAIT_SLEEP;
	cause.lock_address = is_on_one_futex ? call.arguments[0] : 0;
	return cause;
}
