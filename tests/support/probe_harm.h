/*
 * Tests that uprobes kill no process, and do not stay in processes that are not recorded. They need no compiler, so
 * they run both on the build machine and in the virtual machines.
 */
#pragma once

/* Returns the number of tests that failed. */
int run_probe_harm_tests(void);
