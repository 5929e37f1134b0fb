#include "capture/sources/system_calls.h"

#include "base/memory.h"
#include "bpf/records.h"

/* From this number on, each system call has the same number on every architecture. */
#define FIRST_COMMON_CALL 424

/* The architecture has no such call. */
#define NONE (-1)

#ifdef __x86_64__
#define NUMBER(i386, arm) (i386)
#else
#define NUMBER(i386, arm) (arm)
#endif

/* A call can have several 32-bit forms, such as one with 64-bit times or offsets, or an older one without a sigmask. */
static const struct {
	int16_t native;
	int16_t compatible;
} equivalents[] = {
	{ SYS_restart_syscall, 0 },
	{ SYS_exit, 1 },
	{ SYS_exit_group, NUMBER(252, 248) },
	{ SYS_futex, 240 },
	{ SYS_futex, 422 },
	{ SYS_flock, 143 },
	{ SYS_fcntl, 55 },
	{ SYS_fcntl, 221 },
	{ SYS_semop, NUMBER(NONE, 298) },
	{ SYS_semtimedop, NUMBER(NONE, 312) },
	{ SYS_semtimedop, 420 },
	{ SYS_nanosleep, 162 },
	{ SYS_clock_nanosleep, NUMBER(267, 265) },
	{ SYS_clock_nanosleep, 407 },
	{ SYS_rt_sigsuspend, 29 },
	{ SYS_rt_sigsuspend, 179 },
	{ SYS_rt_sigtimedwait, 177 },
	{ SYS_rt_sigtimedwait, 421 },
	{ SYS_pselect6, 142 },
	{ SYS_pselect6, NUMBER(308, 335) },
	{ SYS_pselect6, 413 },
	{ SYS_ppoll, 168 },
	{ SYS_ppoll, NUMBER(309, 336) },
	{ SYS_ppoll, 414 },
	{ SYS_epoll_pwait, NUMBER(256, 252) },
	{ SYS_epoll_pwait, NUMBER(319, 346) },
	{ SYS_read, 3 },
	{ SYS_readv, 145 },
	{ SYS_pread64, 180 },
	{ SYS_preadv, NUMBER(333, 361) },
	{ SYS_preadv2, NUMBER(378, 392) },
	{ SYS_write, 4 },
	{ SYS_writev, 146 },
	{ SYS_pwrite64, 181 },
	{ SYS_pwritev, NUMBER(334, 362) },
	{ SYS_pwritev2, NUMBER(379, 393) },
	/* On i386, every operation on a socket may go through socketcall(). */
	{ SYS_recvfrom, NUMBER(102, 291) },
	{ SYS_recvfrom, NUMBER(371, 292) },
	{ SYS_recvmsg, NUMBER(372, 297) },
	{ SYS_recvmmsg, NUMBER(337, 365) },
	{ SYS_recvmmsg, 417 },
	{ SYS_sendto, NUMBER(NONE, 289) },
	{ SYS_sendto, NUMBER(369, 290) },
	{ SYS_sendmsg, NUMBER(370, 296) },
	{ SYS_sendmmsg, NUMBER(345, 374) },
	{ SYS_sendfile, 187 },
	{ SYS_sendfile, 239 },
	{ SYS_splice, NUMBER(313, 340) },
	{ SYS_copy_file_range, NUMBER(377, 391) },
	{ SYS_accept, NUMBER(NONE, 285) },
	{ SYS_accept4, NUMBER(364, 366) },
	{ SYS_connect, NUMBER(362, 283) },
	{ SYS_openat, 5 },
	{ SYS_openat, NUMBER(295, 322) },
	{ SYS_fsync, 118 },
	{ SYS_fdatasync, 148 },
	{ SYS_sync, 36 },
	{ SYS_syncfs, NUMBER(344, 373) },
	{ SYS_msync, 144 },
	{ SYS_msgsnd, NUMBER(400, 301) },
	{ SYS_msgrcv, NUMBER(401, 302) },
	{ SYS_mq_timedsend, NUMBER(279, 276) },
	{ SYS_mq_timedsend, 418 },
	{ SYS_mq_timedreceive, NUMBER(280, 277) },
	{ SYS_mq_timedreceive, 419 },
	{ SYS_io_getevents, NUMBER(247, 245) },
	{ SYS_io_pgetevents, 416 },
};

int32_t native_system_call(int32_t number)
{
	if (number < 0 || !(number & SYSTEM_CALL_32_BIT))
		return number;
	number &= ~SYSTEM_CALL_32_BIT;
	for (size_t i = 0; i < COUNT_OF(equivalents); i++)
		if (equivalents[i].compatible == number)
			return equivalents[i].native;
	return number >= FIRST_COMMON_CALL ? number : -1;
}
