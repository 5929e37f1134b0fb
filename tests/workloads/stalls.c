/*
 * Serves quick requests, and stalls when a test asks for it. The test appends orders, one on each line, to the file
 * that the argument names:
 *
 *	request MS    serve one request that spends this long in stall()
 *	hold MS       serve one request that stalls for this long and then until the next order, and print "holding"
 *	              from inside it
 *	frame MS      run one frame that stalls for this long
 *	job MS        run one async span that stalls for this long, and that another thread ends
 *	storm MS      make every request from now on stall for this long
 *	quick COUNT   serve this many quick requests
 *	quit
 *
 * After each order it prints "done" and the order. At the end it prints how many requests it has served.
 */
#include <pthread.h>
#include <spperf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

static uint64_t request_count;

/* Takes at least this much wall time. It alternates between working and sleeping, so that it appears in samples. */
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

static bool has_next_order(FILE *orders)
{
	clearerr(orders);
	return ungetc(fgetc(orders), orders) != EOF;
}

static void hold_request(FILE *orders, uint64_t least_ms)
{
	SPPERF_SCOPE("request");
	request_count++;
	puts("holding");
	fflush(stdout);
	stall(least_ms);
	while (!has_next_order(orders))
		stall(1);
}

static void serve_quick_requests(uint64_t count)
{
	while (count--) {
		serve(0);
		sleep_us(2000);
	}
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

/* The current frame may have begun before the recorder attached, so this starts a new one. */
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
		uint64_t amount = strtoull(line + strcspn(line, " "), NULL, 10);
		if (is_order(line, "request"))
			serve(amount);
		else if (is_order(line, "hold"))
			hold_request(orders, amount);
		else if (is_order(line, "quick"))
			serve_quick_requests(amount);
		else if (is_order(line, "frame"))
			run_frame(amount);
		else if (is_order(line, "job"))
			run_job(amount);
		else if (is_order(line, "storm"))
			usual_ms = amount;
		printf("done %s", line);
		fflush(stdout);
	}
	printf("served %llu\n", (unsigned long long)request_count);
	return 0;
}
