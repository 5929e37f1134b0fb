/*
 * Usage: planted SCENARIO DIRECTORY STALL_MS GAP_MS STALL_COUNT
 *
 * Runs one scenario with a planted cause of slow requests, in DIRECTORY. It prints "done" at the end of the schedule,
 * and then waits to be killed.
 */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "planted.h"

#define PAUSE_US 1000
#define VICTIM_LIMIT 8

struct schedule schedule;

void fail_check(const char *condition)
{
	fprintf(stderr, "planted: failed: %s (%s)\n", condition, strerror(errno));
	_exit(1);
}

void name_thread(const char *name)
{
	CHECK(prctl(PR_SET_NAME, name) == 0);
}

pid_t start_process(const char *name, void (*run)(void))
{
	pid_t pid = fork();
	CHECK(pid >= 0);
	if (pid > 0)
		return pid;
	CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	name_thread(name);
	run();
	_exit(0);
}

struct thread_start {
	const char *name;
	void (*run)(void);
};

static void *run_thread(void *argument)
{
	struct thread_start start = *(struct thread_start *)argument;
	free(argument);
	name_thread(start.name);
	start.run();
	return NULL;
}

pthread_t start_thread(const char *name, void (*run)(void))
{
	struct thread_start *start = malloc(sizeof(*start));
	CHECK(start);
	*start = (struct thread_start){ name, run };
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, run_thread, start) == 0);
	return thread;
}

static void await_go_file(void)
{
	while (access("go", F_OK) != 0)
		sleep_us(5000);
}

void await_start(void)
{
	say_ready();
	await_go_file();
}

uint64_t schedule_end_us(void)
{
	return clock_us(CLOCK_MONOTONIC) + schedule.stall_count * (schedule.gap_us + schedule.stall_us) +
	       schedule.gap_us;
}

static uint64_t stall_due_us;

void restart_gap(void)
{
	stall_due_us = clock_us(CLOCK_MONOTONIC) + schedule.gap_us;
}

void follow_schedule(void (*step)(bool is_slow))
{
	await_start();
	restart_gap();
	/* Slow and fast steps share one call site, so that only the planted cause tells their stacks apart. */
	for (unsigned stalls = 0;; sleep_us(PAUSE_US)) {
		bool is_slow = clock_us(CLOCK_MONOTONIC) >= stall_due_us;
		if (is_slow && stalls++ == schedule.stall_count)
			return;
		step(is_slow);
		if (is_slow)
			restart_gap();
	}
}

FRAME void parse_request(void)
{
	spin_us(100);
}

static void (*scheduled_request)(bool is_slow);

FRAME void handle_request(bool is_slow)
{
	SPPERF_SCOPE("request");
	parse_request();
	scheduled_request(is_slow);
}

void run_requests(void (*request)(bool is_slow))
{
	scheduled_request = request;
	follow_schedule(handle_request);
}

static void (*victim_request)(void);

FRAME void run_victim(void)
{
	for (uint64_t end_us = schedule_end_us(); clock_us(CLOCK_MONOTONIC) < end_us; sleep_us(PAUSE_US)) {
		SPPERF_SCOPE("request");
		parse_request();
		victim_request();
	}
}

void run_victims(void (*request)(void), unsigned thread_count)
{
	CHECK(thread_count <= VICTIM_LIMIT);
	victim_request = request;
	await_start();
	pthread_t threads[VICTIM_LIMIT];
	for (unsigned i = 0; i < thread_count; i++)
		threads[i] = start_thread("handler", run_victim);
	for (unsigned i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
}

void cause_stalls(void (*stall)(void))
{
	await_go_file();
	for (unsigned i = 0; i < schedule.stall_count; i++) {
		sleep_us(schedule.gap_us);
		stall();
	}
}

/* A decoy in every scenario: it runs during the stalls too, but no request ever waits for it. */
FRAME void collect_metrics(void)
{
	for (;; sleep_us(7000))
		spin_us(500);
}

static const struct scenario *find_scenario(const char *name)
{
	const struct scenario *tables[] = { LOCK_SCENARIOS, HANDOFF_SCENARIOS, PROCESS_SCENARIOS, ASYNC_SCENARIOS,
		                            RESOURCE_SCENARIOS };
	for (size_t i = 0; i < sizeof(tables) / sizeof(*tables); i++)
		for (const struct scenario *scenario = tables[i]; scenario->name; scenario++)
			if (strcmp(scenario->name, name) == 0)
				return scenario;
	return NULL;
}

int main(int argc, char **argv)
{
	CHECK(argc == 6);
	const struct scenario *scenario = find_scenario(argv[1]);
	CHECK(scenario);
	CHECK(chdir(argv[2]) == 0);
	schedule = (struct schedule){ .stall_us = strtoul(argv[3], NULL, 10) * 1000,
		                      .gap_us = strtoul(argv[4], NULL, 10) * 1000,
		                      .stall_count = (unsigned)strtoul(argv[5], NULL, 10) };

	/* The scenario "signal" accepts this signal with sigwaitinfo(), so every thread must block it. */
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_BLOCK, &blocked, NULL);

	name_thread("server");
	start_thread("metrics", collect_metrics);
	scenario->run();
	puts("done");
	fflush(stdout);
	for (;;)
		pause();
}
