/*
 * Serves quick requests until it is told otherwise. Each line of the file named by its argument is an order, taken as
 * it is appended:
 *
 *	request MS    one request that takes this long, in stall()
 *	frame MS      the same for a frame
 *	job MS        the same for an async span, which another thread ends
 *	storm MS      every request from now on takes this long
 *	quit
 *
 * After each it prints "done" and the order. At the end it prints how many requests it has served.
 */
#include <pthread.h>
#include <spperf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

static uint64_t request_count;

/* By the clock, and so at least this long. It works now and then, so that samples find it. */
FRAME void stall(uint64_t duration_ms)
{
	for (uint64_t end_us = clock_us(CLOCK_MONOTONIC) + duration_ms * 1000; clock_us(CLOCK_MONOTONIC) < end_us;) {
		spin_us(2000);
		sleep_us(4000);
	}
}

FRAME void parse(void)
{
	SPPERF_SCOPE("parse");
	spin_us(600);
}

FRAME void serve(uint64_t stall_ms)
{
	SPPERF_SCOPE("request");
	request_count++;
	parse();
	stall(stall_ms);
}

static void *finish_job(void *duration_ms)
{
	stall(*(uint64_t *)duration_ms);
	SPPERF_ASYNC_END(7);
	return NULL;
}

static void run_job(uint64_t duration_ms)
{
	SPPERF_ASYNC_BEGIN("job", 7);
	pthread_t thread;
	pthread_create(&thread, NULL, finish_job, &duration_ms);
	pthread_join(thread, NULL);
}

/* The frame that is under way may have begun before the recorder attached, so this starts a new one. */
static void run_frame(uint64_t duration_ms)
{
	SPPERF_FRAME();
	stall(duration_ms);
}

static bool is_order(const char *line, const char *word)
{
	return strncmp(line, word, strlen(word)) == 0;
}

int main(int argument_count, char **arguments)
{
	FILE *orders = fopen(argument_count > 1 ? arguments[1] : "/dev/null", "a+");
	if (!orders)
		return 1;
	say_ready();
	uint64_t usual_ms = 0;
	for (char line[64] = ""; !is_order(line, "quit"); clearerr(orders)) {
		SPPERF_FRAME();
		serve(usual_ms);
		sleep_us(2000);
		if (!fgets(line, sizeof(line), orders))
			continue;
		uint64_t duration_ms = strtoull(line + strcspn(line, " "), NULL, 10);
		if (is_order(line, "request"))
			serve(duration_ms);
		else if (is_order(line, "frame"))
			run_frame(duration_ms);
		else if (is_order(line, "job"))
			run_job(duration_ms);
		else if (is_order(line, "storm"))
			usual_ms = duration_ms;
		printf("done %s", line);
		fflush(stdout);
	}
	printf("served %llu\n", (unsigned long long)request_count);
	return 0;
}
