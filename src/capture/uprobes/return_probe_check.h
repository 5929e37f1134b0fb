/*
 * Finds out whether a return probe could kill a target that runs under seccomp. On x86-64, from Linux 6.11, the
 * trampoline of a return probe makes the uretprobe system call on the target's behalf. A seccomp filter that does not
 * allow this call kills the target, unless the kernel exempts the call. That came in 6.14, and in some stable series.
 */
#pragma once

#include <stdbool.h>

/*
 * Whether seccomp filters apply to that system call. It makes the call in a child process that has a filter. If the
 * result is inconclusive, it returns true, which is the safe answer.
 */
bool seccomp_sees_return_probes(void);
