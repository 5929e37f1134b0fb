/* How spperf ends when memory has run out and the reserve is spent too. It may happen on any thread, under any lock. */
#pragma once

#include <sys/types.h>

/* From now on, spperf then restores the terminal, says why it ends, and exits with 1. */
void last_resort_install(void);

/* Before that exit, it takes every probe out and waits for this child. 0 for none. */
void last_resort_set_command(pid_t pid);

/* `spperf __await PID`: passes signals on to the child, and exits with 1 once the child has ended. */
_Noreturn void last_resort_await(pid_t pid);
