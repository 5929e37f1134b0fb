/*
 * Measures the CPU time that a workload really got, so that a test can wait for it and derive its expected values from
 * it, however busy the machine is.
 */
#pragma once

#include "tests/support/process.h"

/* Waits until the child has used this much more CPU time than it had at the call. Fails after a minute. */
void await_cpu_time(const struct child *child, unsigned duration_ms);

/* `out` is the output of a shell whose last command was `times`. Returns the CPU time of that shell's children. */
double children_cpu_seconds(const char *out);
