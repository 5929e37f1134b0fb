/* Making a real recording in a test, and asking `spperf` what is in it. */
#pragma once

#include "tests/support/json.h"
#include "tests/support/process.h"

/* A path for a recording that no earlier call has given. */
const char *fresh_recording_path(void);

/* Runs `spperf record` with these arguments, which must succeed, and returns the recording's path. */
PRINTF_LIKE(1) const char *record(const char *format, ...);

/* Starts `spperf record -o PATH` with these arguments, and waits until it is recording. */
PRINTF_LIKE(2) struct child start_recording(const char *path, const char *format, ...);

/* Starts a program of tests/workloads with its arguments, and waits until it says that it is ready. */
PRINTF_LIKE(1) struct child start_workload(const char *format, ...);

/*
 * spperf's messages as they would be if the kernel had not dropped up to three samples for another BPF program. Another
 * tracer on this machine may run one at every fork, exec and exit of a target. Any other loss stays in the text.
 */
const char *without_kernel_drops(const char *messages);

/* The output of `spperf export -f folded`. `selection` is further options, or "". */
const char *folded(const char *path, const char *selection);

/* The weight of the lines that match an extended regular expression; "" matches all. A stack ends in a space. */
double weight_of(const char *folded_text, const char *pattern);

/* That weight, as a percentage of the whole. Fails if there is no weight at all. */
double percent_of(const char *folded_text, const char *pattern);

/* Of the weight that matches `among`, a share of at least `least` (up to 1) matches `pattern` too. Shows it if not. */
#define assert_share(folded_text, among, pattern, least)                                                               \
	check_share(folded_text, among, pattern, least, __FILE__, __LINE__)

void check_share(const char *folded_text, const char *among, const char *pattern, double least, const char *file,
                 int line);

/* The output of `spperf info --json`. */
yajl_val info_of(const char *path);
