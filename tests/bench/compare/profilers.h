/* Runs one program under one profiler, which is attached before the program starts and stopped after it ends. */
#pragma once

#include "tests/support/process.h"

enum profiler {
	UNPROFILED,
	SPPERF,
	SPPERF_OFF_CPU,
	PERF_FRAME_POINTERS,
	PERF_DWARF_8K,
	PERF_DWARF_64K,
	BPFTRACE,
	OFFCPUTIME,
	PROFILER_END
};

/* The results of one run. The times are wall time, except for `bpf_seconds`. */
struct trial {
	struct outcome target;
	struct outcome profiler;
	const char *recording;
	/* From the profiler's start until it is recording. */
	double attach_seconds;
	/* From the target's exit until the profiler's exit. */
	double finish_seconds;
	/* How long the profiler's BPF programs ran. It is 0 unless `counts_bpf_time` was set. */
	double bpf_seconds;
};

const char *profiler_name(enum profiler profiler);

/*
 * Returns false, and prints a note, if bpftrace or offcputime is not installed or does not work on this kernel. The
 * other profilers are assumed to work.
 */
bool profiler_works(enum profiler profiler);

/*
 * Runs `command`, which must be one simple shell command, under the profiler. The profiler is pinned to the first CPU.
 * With `counts_bpf_time` the kernel times each run of a BPF program, which adds a little overhead.
 */
struct trial run_trial(enum profiler profiler, const char *command, bool counts_bpf_time);

/* Returns a prefix for a command that pins it to the last CPU. */
const char *on_last_cpu(void);
