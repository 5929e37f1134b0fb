/* Checks of this process's effective capabilities. */
#pragma once

#include <stdbool.h>

bool has_cap_sys_admin(void);

/* Whether the process has the capabilities to load BPF tracing programs and to open perf events for whole CPUs. */
bool has_tracing_capabilities(void);

/*
 * The capabilities that the process lacks for reading every target's files and the kernel's symbols, as a new string
 * with commas between them. NULL if it has them all.
 */
char *missing_capabilities(void);
