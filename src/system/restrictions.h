/* Detects restrictions other than missing capabilities that can keep this process from using perf events or BPF. */
#pragma once

#include <stdbool.h>

/* Reads the number in /proc/sys/kernel/NAME. Returns false, and sets `*value` to 0, if there is no such setting. */
bool read_kernel_setting(const char *name, long *value);

/*
 * Inside a user namespace, our capabilities do not count for BPF or perf events, which need them in the initial
 * namespace.
 */
bool is_in_user_namespace(void);

/* Whether a time namespace offsets our CLOCK_MONOTONIC from the clock that the kernel uses for timestamps of events. */
bool is_in_time_namespace(void);

/* Whether the system call openat2() is unavailable. Linux 5.6 added it, and older container runtimes hide it. */
bool lacks_openat2(void);

enum seccomp_answer {
	SECCOMP_ALLOWS,
	SECCOMP_REFUSES,
	SECCOMP_KILLS,
};

/*
 * Find out how a seccomp filter treats bpf() or perf_event_open(). The system call is made in a child process, which
 * the filter may kill, and with invalid arguments, so that it has no effect.
 */
enum seccomp_answer seccomp_try_bpf(void);
enum seccomp_answer seccomp_try_perf_events(void);

struct perf_denial {
	char reason[160];
	const char *remedy;
};

/* Explains why perf_event_open() failed with the errno `failure`, for an event that normally needs no privileges. */
struct perf_denial explain_perf_denial(int failure);
