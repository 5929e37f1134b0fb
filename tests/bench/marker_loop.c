/*
 * usage: marker_loop spans|clock|paced
 *
 * The workload of markers.c. It prints one number:
 *
 *	spans   the CPU time that one span costs the thread that marks it, in nanoseconds
 *	clock   the CPU time of two clock_gettime() calls, for comparison
 *	paced   the rate that it reached, in millions of spans a second, while aiming at just over 5 million
 *
 * When it is built as C++ with -DTRACY_ENABLE, it marks its spans with Tracy instead of spperf.
 */
#include <stdlib.h>
#include <string.h>

#include "../workloads/workload.h"

#ifdef TRACY_ENABLE
#include <tracy/Tracy.hpp>
#define SPAN(name) ZoneScopedN(name)
#else
#include <spperf.h>
#define SPAN(name) SPPERF_SCOPE(name)
#endif

#define ROUNDS 41
#define SPANS_PER_ROUND 100000
#define PACED_SPANS 15000000

FRAME void mark_spans(long count)
{
	/* Unrolled, because the loop's own jump would cost more than a span does while nothing is recording. */
#pragma GCC unroll 8
	for (; count > 0; count--) {
		SPAN("span");
		__asm__ volatile("");
	}
}

FRAME void read_clocks(long count)
{
	struct timespec now;
	for (count *= 2; count > 0; count--)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static int compare(const void *left, const void *right)
{
	return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

/*
 * Returns the CPU time of one operation in the median round. The pause between rounds lets the recorder keep up,
 * because a dropped span would cost less than a recorded one.
 */
static double median_ns(void (*run)(long))
{
	double costs_ns[ROUNDS];
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t start_us = clock_us(CLOCK_THREAD_CPUTIME_ID);
		run(SPANS_PER_ROUND);
		costs_ns[i] = (double)(clock_us(CLOCK_THREAD_CPUTIME_ID) - start_us) * 1000 / SPANS_PER_ROUND;
		sleep_us(25000);
	}
	qsort(costs_ns, ROUNDS, sizeof(*costs_ns), compare);
	return costs_ns[ROUNDS / 2];
}

/* Tries to mark 5.05 million spans a second, and returns the rate that it reached, in millions a second. */
static double mark_at_a_pace(void)
{
	uint64_t start_us = clock_us(CLOCK_MONOTONIC);
	for (uint64_t done = 0; done < PACED_SPANS; done += 5000) {
		uint64_t due_us = start_us + done * 100 / 505, now_us = clock_us(CLOCK_MONOTONIC);
		if (due_us > now_us)
			sleep_us(due_us - now_us);
		mark_spans(5000);
	}
	return PACED_SPANS / (double)(clock_us(CLOCK_MONOTONIC) - start_us);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	if (strcmp(mode, "paced") == 0)
		printf("%f\n", mark_at_a_pace());
	else
		printf("%f\n", median_ns(strcmp(mode, "clock") == 0 ? read_clocks : mark_spans));
	return 0;
}
