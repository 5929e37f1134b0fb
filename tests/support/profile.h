/* Makes real recordings for a test, and reads them by running `spperf`. */
#pragma once

#include "tests/support/json.h"
#include "tests/support/process.h"

/* Returns a path for a recording, which is different on each call. */
const char *fresh_recording_path(void);

/* Runs `spperf record` with these arguments, which must succeed, and returns the recording's path. */
PRINTF_LIKE(1) const char *record(const char *format, ...);

/* Starts `spperf record -o PATH` with these arguments, and waits until it is recording. */
PRINTF_LIKE(2) struct child start_recording(const char *path, const char *format, ...);

/* Starts a program from tests/workloads with its arguments, and waits until it prints "ready". */
PRINTF_LIKE(1) struct child start_workload(const char *format, ...);

/*
 * Returns spperf's messages as they would read without a loss of up to three samples that the kernel dropped because
 * another BPF program was running. Another tracer on this machine may run such a program at every fork, exec and exit
 * of a target. Any other loss stays in the text.
 */
const char *without_kernel_drops(const char *messages);

/* Returns the output of `spperf export -f folded`. `selection` holds further options, or is "". */
const char *folded(const char *path, const char *selection);

/*
 * Sums the weights of the lines that match an extended regular expression. "" matches every line. A space separates a
 * stack from its weight, so a space in the pattern can match the end of the stack.
 */
double weight_of(const char *folded_text, const char *pattern);

/* Returns weight_of() as a percentage of the total weight. Fails the test if the total is 0. */
double percent_of(const char *folded_text, const char *pattern);

/*
 * Takes the lines that match `among`, and asserts that a fraction of at least `least` (0 to 1) of their weight also
 * matches `pattern`. It also fails if no line matches both. A failure prints the lines that differ.
 */
#define assert_share(folded_text, among, pattern, least)                                                               \
	check_share(folded_text, among, pattern, least, __FILE__, __LINE__)

void check_share(const char *folded_text, const char *among, const char *pattern, double least, const char *file,
                 int line);

/* Returns the parsed output of `spperf info --json`. */
yajl_val info_of(const char *path);
