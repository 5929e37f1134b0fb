/* Checks a recording of tests/workloads/contended.c against the counts that the workload printed. */
#pragma once

#include "tests/support/probed.h"

/*
 * The options of `spperf record` that enable every event source at once. Each page fault is sampled, because the number
 * of faults is known, unlike the number of timer samples.
 */
const char *every_source(void);

/* Fails the test unless the recording at `path` has the counts in `out`, which is the workload's standard output. */
void check_contended_counts(const char *path, const char *out);
