/* The running machine, as the process table sees it: CLOCK_MONOTONIC, and processes and their files through /proc. */
#pragma once

#include "process/system_access.h"

extern const struct system_access live_system;

/*
 * Opens the file that a process mapped, as opposed to whatever is at that path now. Where the kernel allows, this works
 * even if the file has been deleted. Returns a descriptor, or -1 with errno set. It fails at once if another process
 * holds a lease on the file, and it does not enter another user's FUSE mount.
 */
int mapping_open(const struct mapping_origin *origin);
