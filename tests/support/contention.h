/* Holding a recording of tests/workloads/contended.c to its exact counts. */
#pragma once

#include "tests/support/probed.h"

/* The options of `spperf record` for every source at once. Page faults are the samples, since their number is known. */
const char *every_source(void);

/* `out` is what the workload printed. */
void check_contended_counts(const char *path, const char *out);
