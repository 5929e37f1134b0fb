/*
 * On x86-64, from Linux 6.11 on, a return probe's trampoline makes a system call in the target's name. Seccomp kills a
 * confined target for it, unless the kernel has the exemption that came in 6.14 and went into some older series.
 */
#pragma once

#include <stdbool.h>

/* Tries it in a child process. True also if that does not tell. */
bool seccomp_sees_return_probes(void);
