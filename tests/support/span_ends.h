/*
 * Tests that spans between USDT probes are measured, abandoned or taken for a hang as they should be, by `spperf spans`
 * and by triggers alike. They need no compiler, so they run both on the build machine and in the virtual machines.
 */
#pragma once

/* Returns the number of tests that failed. */
int run_span_end_tests(void);
