/* What may keep perf_event or BPF from a process, apart from its capabilities. */
#pragma once

#include <stdbool.h>

/* A number under /proc/sys/kernel. False, with `*value` 0, if the kernel has no such setting. */
bool read_kernel_setting(const char *name, long *value);

/* Our capabilities then count for nothing where the kernel asks for those of the whole machine. */
bool is_in_user_namespace(void);

/* Our CLOCK_MONOTONIC differs from the one by which the kernel stamps events. */
bool is_in_time_namespace(void);

/* Linux 5.6 added the system call, and older container runtimes hide it. */
bool lacks_openat2(void);

enum seccomp_answer {
	SECCOMP_ALLOWS,
	SECCOMP_REFUSES,
	SECCOMP_KILLS,
};

/*
 * What a seccomp filter does about bpf() or perf_event_open(). The call is made in a child process, with arguments that
 * the kernel rejects.
 */
enum seccomp_answer seccomp_try_bpf(void);
enum seccomp_answer seccomp_try_perf_events(void);

struct perf_denial {
	char reason[160];
	const char *remedy;
};

/* Why perf_event_open() failed with this errno, for an event that needs no more than any user may have. */
struct perf_denial explain_perf_denial(int failure);
