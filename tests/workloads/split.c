/*
 * usage: split [MILLISECONDS]
 *
 * Prints "ready", and then spends three quarters of its CPU time in heavy() and one quarter in light(). The argument is
 * the total CPU time, a minute by default.
 */
#include <stdlib.h>

#include "workload.h"

FRAME void heavy(uint64_t unit)
{
	burn(3 * unit);
}

FRAME void light(uint64_t unit)
{
	burn(unit);
}

int main(int argument_count, char **arguments)
{
	uint64_t end_us = (argument_count > 1 ? strtoull(arguments[1], NULL, 10) : 60000) * 1000;
	say_ready();
	/*
	 * Each round is much longer than the sampling interval, which keeps the sampling error small. The rounds differ
	 * in length, so that they cannot fall into step with the sampling.
	 */
	for (uint64_t round = 0; clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us; round++) {
		uint64_t unit = 4000000 + round * 7919 * 131 % 2000000;
		heavy(unit);
		light(unit);
	}
	return 0;
}
