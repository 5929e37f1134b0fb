/*
 * Spends much of its 250 ms of CPU time in code that needs special symbolization: the PLT entry of an empty function of
 * library.c, and the vDSO. It takes no arguments.
 */
#include "../workload.h"

void library_nothing(void);

FRAME void call_library(void)
{
	for (int i = 0; i < 200000; i++)
		library_nothing();
}

FRAME void read_clock(void)
{
	for (int i = 0; i < 10000; i++)
		clock_us(CLOCK_MONOTONIC);
}

int main(void)
{
	while (clock_us(CLOCK_THREAD_CPUTIME_ID) < 250000) {
		call_library();
		read_clock();
	}
	return 0;
}
