/*
 * Shared by linked.c and throwing.cpp, the C and C++ halves of one program that takes no arguments. mk/workloads.mk
 * builds it with many compilers, linkers and options, to check that span markers work with each of them.
 */
#pragma once

#include <spperf.h>

#ifdef __cplusplus
extern "C" {
#endif

void throw_and_catch(void);

static inline void inlined_twice(void)
{
	SPPERF_SCOPE("inline");
}

#ifdef __cplusplus
}
#endif
