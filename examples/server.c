/*
 * A small simulated request server that marks its spans with spperf.h. About one request in a hundred is slow,
 * for one of three reasons:
 *
 *   - a janitor thread holds the cache's lock while it evicts entries;
 *   - a large response has to be compressed;
 *   - a cache miss waits for a backend.
 *
 * usage: server [SECONDS]    Without SECONDS, the server runs until it is interrupted.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <spperf.h>

#define WORKER_COUNT 3
/* Prevents inlining, so that each step of the work has a stack frame of its own. */
#define STEP __attribute__((noinline))

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned next_request;
static _Atomic unsigned in_flight;
static _Atomic bool stopping;

static long cpu_time_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Simulates real work: uses `duration_us` of the calling thread's CPU time. */
static inline __attribute__((always_inline)) void compute_us(long duration_us)
{
	volatile unsigned hash = 1;
	for (long end_us = cpu_time_us() + duration_us; cpu_time_us() < end_us;)
		for (unsigned i = 0; i < 10000; i++)
			hash = hash * 31 + i;
}

static void sleep_us(long duration_us)
{
	struct timespec duration = { duration_us / 1000000, duration_us % 1000000 * 1000 };
	nanosleep(&duration, NULL);
}

STEP static void parse_request(void)
{
	SPPERF_SCOPE("parse");
	compute_us(100);
}

STEP static void fetch_from_backend(void)
{
	SPPERF_MARK("cache miss");
	sleep_us(15000);
}

STEP static void look_up(bool cached)
{
	SPPERF_SCOPE("look up");
	pthread_mutex_lock(&cache_lock);
	compute_us(10);
	pthread_mutex_unlock(&cache_lock);
	if (!cached)
		fetch_from_backend();
}

STEP static void compress_response(void)
{
	compute_us(12000);
}

STEP static void render_response(bool large)
{
	SPPERF_SCOPE("render");
	compute_us(300);
	if (large)
		compress_response();
}

STEP static void handle_request(unsigned number)
{
	bool large = number % 300 == 100;
	bool cached = number % 300 != 200;
	char path[64];
	snprintf(path, sizeof(path), "GET /%s/%u", large ? "reports" : "items", number);

	SPPERF_SCOPE_TAG("request", path);
	parse_request();
	look_up(cached);
	render_response(large);
}

static void *run_worker(void *unused)
{
	SPPERF_THREAD_NAME("worker");
	while (!stopping) {
		sleep_us(2500);
		in_flight++;
		SPPERF_COUNTER("requests in flight", in_flight);
		handle_request(next_request++);
		in_flight--;
	}
	return unused;
}

STEP static void evict_expired_entries(void)
{
	SPPERF_FUNCTION();
	pthread_mutex_lock(&cache_lock);
	compute_us(20000);
	pthread_mutex_unlock(&cache_lock);
}

static void *run_janitor(void *unused)
{
	SPPERF_THREAD_NAME("janitor");
	while (!stopping) {
		sleep_us(900000);
		evict_expired_entries();
	}
	return unused;
}

int main(int argc, char **argv)
{
	char *rest = "";
	double seconds = argc > 1 ? strtod(argv[1], &rest) : 1e9;
	if (argc > 2 || *rest || !(seconds > 0 && seconds <= 1e9)) {
		fprintf(stderr, "usage: %s [SECONDS]\n", argv[0]);
		return 2;
	}

	pthread_t threads[WORKER_COUNT + 1];
	for (int i = 0; i <= WORKER_COUNT; i++) {
		if (pthread_create(&threads[i], NULL, i < WORKER_COUNT ? run_worker : run_janitor, NULL) != 0) {
			fprintf(stderr, "cannot start a thread\n");
			return 1;
		}
	}
	puts("serving");
	fflush(stdout);

	sleep_us((long)(seconds * 1e6));
	stopping = true;
	for (int i = 0; i <= WORKER_COUNT; i++)
		pthread_join(threads[i], NULL);
	printf("served %u requests\n", next_request);
	return 0;
}
