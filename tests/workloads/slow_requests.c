/*
 * usage: slow_requests [cpu|lock|sleep|read|preempt|queue|slow-parse|extra-sleep]...
 *
 * Serves 120 requests that each use 2 ms of CPU time. Every 20th request also stalls for 150 ms, for each of the given
 * reasons in turn. These reasons are special, and must be given alone:
 *
 * - `preempt` starts the threads that compete for the CPU.
 * - `queue` makes each request an async span, and the stall is time in which no thread works for it.
 * - `slow-parse` has no stalls, but triples the 1 ms that every request spends in parse().
 * - `extra-sleep` has no stalls in the 120 requests, but adds one more request that sleeps.
 *
 * At the end it prints JSON: the length of a stall, and each request's reason, length and CPU time by the program's own
 * clocks.
 */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <spperf.h>

#include "workload.h"

#define REQUESTS 120
#define SLOW_EVERY 20
/* Far longer than the time slices that a busy machine makes a request wait for. */
#define STALL_US 150000
#define RIVALS 7

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t janitor_wanted, lock_taken, lookup_begun, backend_wanted, rival_wanted;
static int backend_pipe[2];
static _Atomic uint64_t rivals_end_us;

/*
 * Takes a real-time priority where that is allowed, so that other processes seldom delay a request. New threads inherit
 * it.
 */
static void take_priority(int priority)
{
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = priority });
}

FRAME void compact_cache(void)
{
	spin_us(STALL_US);
}

FRAME void *run_janitor(void *unused)
{
	pthread_setname_np(pthread_self(), "janitor");
	while (!sem_wait(&janitor_wanted)) {
		pthread_mutex_lock(&cache_lock);
		sem_post(&lock_taken);
		/* However late the request comes, it waits for the whole stall. */
		sem_wait(&lookup_begun);
		compact_cache();
		pthread_mutex_unlock(&cache_lock);
	}
	return unused;
}

FRAME void *run_backend(void *unused)
{
	while (!sem_wait(&backend_wanted)) {
		sleep_us(STALL_US);
		if (write(backend_pipe[1], "", 1) != 1)
			abort();
	}
	return unused;
}

static void pin_to(int cpu)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

FRAME void *run_rival(void *unused)
{
	while (!sem_wait(&rival_wanted)) {
		while (clock_us(CLOCK_MONOTONIC) < rivals_end_us)
			burn(1000);
	}
	return unused;
}

FRAME void parse(uint64_t duration_us)
{
	spin_us(duration_us);
}

FRAME void render(void)
{
	spin_us(1000);
}

FRAME void rehash_table(void)
{
	spin_us(STALL_US);
}

FRAME void cache_lookup(void)
{
	sem_post(&lookup_begun);
	pthread_mutex_lock(&cache_lock);
	pthread_mutex_unlock(&cache_lock);
}

FRAME void back_off(void)
{
	sleep_us(STALL_US);
}

FRAME void fetch_backend(void)
{
	char reply;
	sem_post(&backend_wanted);
	if (read(backend_pipe[0], &reply, 1) != 1)
		abort();
}

FRAME void share_the_cpu(void)
{
	rivals_end_us = clock_us(CLOCK_MONOTONIC) + STALL_US;
	for (int i = 0; i < RIVALS; i++)
		sem_post(&rival_wanted);
	while (clock_us(CLOCK_MONOTONIC) < rivals_end_us)
		burn(1000);
}

FRAME void handle(const char *reason, uint64_t parse_us)
{
	static const struct {
		const char *reason;
		void (*stall)(void);
	} stalls[] = { { "cpu", rehash_table },
		       { "lock", cache_lookup },
		       { "sleep", back_off },
		       { "read", fetch_backend },
		       { "preempt", share_the_cpu } };
	SPPERF_SCOPE_TAG("request", reason);
	for (size_t i = 0; i < sizeof(stalls) / sizeof(*stalls); i++) {
		if (!strcmp(reason, stalls[i].reason))
			stalls[i].stall();
	}
	parse(parse_us);
	render();
}

FRAME void queue_job(uint64_t id, bool is_slow)
{
	SPPERF_ASYNC_BEGIN("job", id);
	if (is_slow)
		sleep_us(STALL_US);
	SPPERF_ASYNC_RESUME(id);
	handle("", 1000);
	SPPERF_ASYNC_SUSPEND(id);
	SPPERF_ASYNC_END(id);
}

static void start_thread_at(void *(*function)(void *))
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, function, NULL))
		abort();
}

/* Why the request with this number, counted from 1, stalls. It is "" if the request does not stall. */
static const char *reason_of(int number, char **reasons, int reason_count)
{
	if (number > REQUESTS)
		return "sleep";
	if (!reason_count || number % SLOW_EVERY || !strcmp(reasons[0], "slow-parse") ||
	    !strcmp(reasons[0], "extra-sleep"))
		return "";
	return reasons[number / SLOW_EVERY % reason_count];
}

struct measured_request {
	const char *reason;
	uint64_t length_us;
	uint64_t cpu_us;
};

static void print_requests(const struct measured_request *requests, int count)
{
	printf("{\"stall_us\": %d, \"requests\": [", STALL_US);
	for (int i = 0; i < count; i++)
		printf("%s{\"reason\": \"%s\", \"length_us\": %" PRIu64 ", \"cpu_us\": %" PRIu64 "}", i ? ",\n" : "\n",
		       requests[i].reason, requests[i].length_us, requests[i].cpu_us);
	puts("]}");
}

int main(int argc, char **argv)
{
	if (pipe(backend_pipe) || sem_init(&janitor_wanted, 0, 0) || sem_init(&lock_taken, 0, 0) ||
	    sem_init(&lookup_begun, 0, 0) || sem_init(&backend_wanted, 0, 0) || sem_init(&rival_wanted, 0, 0))
		return 1;
	take_priority(1);
	start_thread_at(run_janitor);
	start_thread_at(run_backend);
	const char *first = argc > 1 ? argv[1] : "";
	if (!strcmp(first, "preempt")) {
		pin_to(sched_getcpu());
		take_priority(3);
		for (int i = 0; i < RIVALS; i++)
			start_thread_at(run_rival);
	}

	take_priority(2);
	struct measured_request requests[REQUESTS + 1];
	int count = REQUESTS + !strcmp(first, "extra-sleep");
	for (int number = 1; number <= count; number++) {
		const char *reason = reason_of(number, argv + 1, argc - 1);
		if (!strcmp(reason, "lock")) {
			sem_post(&janitor_wanted);
			sem_wait(&lock_taken);
		}
		uint64_t start_us = clock_us(CLOCK_MONOTONIC), cpu_start_us = clock_us(CLOCK_THREAD_CPUTIME_ID);
		if (!strcmp(first, "queue"))
			queue_job((uint64_t)number, *reason);
		else
			handle(reason, strcmp(first, "slow-parse") != 0 ? 1000 : 3000);
		uint64_t cpu_us = clock_us(CLOCK_THREAD_CPUTIME_ID) - cpu_start_us;
		requests[number - 1] =
			(struct measured_request){ reason, clock_us(CLOCK_MONOTONIC) - start_us, cpu_us };
	}
	print_requests(requests, count);
	return 0;
}
