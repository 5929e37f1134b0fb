/*
 * Ends spperf when an allocation fails and the memory reserve is used up too. That can happen on any thread and under
 * any lock, so nothing here allocates or locks.
 */
#pragma once

#include <sys/types.h>

/* Installs the out-of-memory handler, which restores the terminal, prints the reason, and exits with 1. */
void out_of_memory_install_handler(void);

/*
 * Names the launched command, or 0 for none. If there is one, the handler removes every probe and waits for the command
 * before it exits.
 */
void out_of_memory_set_command(pid_t pid);

/*
 * Implements `spperf __await PID`, which the handler execs. Forwards signals to that child, and exits with 1 once the
 * child has ended.
 */
_Noreturn void out_of_memory_await_command(pid_t pid);
