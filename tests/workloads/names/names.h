/* What the programs in this directory share. */
#pragma once

#include <spperf.h>

#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif
#define INLINED_LAMBDA __attribute__((always_inline))
#define INLINED INLINED_LAMBDA inline

/* A span that takes about a millisecond of CPU time. The line number keeps any two functions from being folded. */
#define WORK                                                                                                           \
	SPPERF_FUNCTION();                                                                                             \
	for (unsigned long step = 0, value = __LINE__; step < 1000000; step++) {                                       \
		value = value * value + __LINE__;                                                                      \
		__asm__ volatile("" : "+r"(value));                                                                    \
	}

#define REPEAT(times, statement)                                                                                       \
	for (int round = 0; round < (times); round++) {                                                                \
		statement;                                                                                             \
	}

void call_second_helper(void);
