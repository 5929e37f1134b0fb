/* The tests that probes kill no process and spare those that are not recorded, for this machine and for the guests. */
#pragma once

/* Returns the number that failed. */
int run_probe_harm_tests(void);
