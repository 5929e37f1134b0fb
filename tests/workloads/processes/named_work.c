/*
 * Spins in a function whose name is set with -DWORK=NAME, so that a test can tell from a stack which build ran. It can
 * be built as a program, or as a library whose entry() processes.c calls.
 */
#include "../workload.h"

#ifndef WORK
#define WORK work
#endif

void entry(uint64_t duration_us);

FRAME void WORK(uint64_t duration_us)
{
	spin_us(duration_us);
}

__attribute__((noinline)) void entry(uint64_t duration_us)
{
	WORK(duration_us);
}

/* Prints "ready". Then uses 20 ms of CPU time if it has any argument, and a minute otherwise. */
int main(int argument_count, char **arguments)
{
	(void)arguments;
	say_ready();
	entry(argument_count > 1 ? 20000 : 60000000);
	return 0;
}
