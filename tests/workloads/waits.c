/*
 * usage: waits [forever]
 *
 * Goes off the CPU in known ways, for tests of --off-cpu. After each of these functions, it prints the function's name
 * and how many microseconds the thread was off the CPU, by the program's own clocks:
 *
 *	nap         sleeps 40 times for 2 ms
 *	time_out    waits on a condition variable until a timeout of 50 ms
 *	take_lock   waits 80 ms for a mutex that the thread "holder" has locked
 *	ask         waits 80 ms for another thread's answer on a pipe
 *	ask_often   waits for 4,000 answers, each of which takes 100 microseconds
 *	compete     uses 100 ms of CPU time while it shares one CPU with a busy thread
 *
 * With "forever", it first prints "ready" and sleeps for a minute.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workload.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int is_held, is_wanted, is_done;
static int requests[2], answers[2];

ALWAYS_INLINE uint64_t off_cpu_us(void)
{
	return clock_us(CLOCK_MONOTONIC) - clock_us(CLOCK_THREAD_CPUTIME_ID);
}

static void measure(const char *name, void (*wait)(void), void *(*partner)(void *))
{
	pthread_t thread;
	if (partner && pthread_create(&thread, NULL, partner, NULL) != 0)
		abort();
	uint64_t before_us = off_cpu_us();
	wait();
	printf("%s %llu\n", name, (unsigned long long)(off_cpu_us() - before_us));
	is_done = 1;
	if (partner)
		pthread_join(thread, NULL);
	is_done = 0;
}

FRAME void nap(void)
{
	for (int i = 0; i < 40; i++)
		sleep_us(2000);
}

FRAME void time_out(void)
{
	pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	uint64_t end_us = clock_us(CLOCK_REALTIME) + 50000;
	pthread_mutex_lock(&mutex);
	pthread_cond_timedwait(&never, &mutex,
	                       &(struct timespec){ (time_t)(end_us / 1000000), (long)(end_us % 1000000 * 1000) });
	pthread_mutex_unlock(&mutex);
}

FRAME void *hold_lock(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	pthread_mutex_lock(&mutex);
	is_held = 1;
	while (!is_wanted)
		sched_yield();
	sleep_us(80000);
	pthread_mutex_unlock(&mutex);
	return unused;
}

FRAME void take_lock(void)
{
	while (!is_held)
		sched_yield();
	is_wanted = 1;
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
}

static void pass_byte(int from, int to)
{
	char byte = 0;
	if ((from >= 0 && read(from, &byte, 1) != 1) || (to >= 0 && write(to, &byte, 1) != 1))
		abort();
}

FRAME void *answer_late(void *unused)
{
	pass_byte(requests[0], -1);
	sleep_us(80000);
	pass_byte(-1, answers[1]);
	return unused;
}

FRAME void ask(void)
{
	pass_byte(-1, requests[1]);
	pass_byte(answers[0], -1);
}

#define BRIEF_WAITS 4000

FRAME void *answer_soon(void *unused)
{
	for (int i = 0; i < BRIEF_WAITS; i++) {
		pass_byte(requests[0], -1);
		spin_us(100);
		pass_byte(-1, answers[1]);
	}
	return unused;
}

FRAME void ask_often(void)
{
	for (int i = 0; i < BRIEF_WAITS; i++) {
		pass_byte(-1, requests[1]);
		pass_byte(answers[0], -1);
	}
}

FRAME void *hog(void *unused)
{
	while (!is_done)
		burn(10000);
	return unused;
}

FRAME void compete(void)
{
	spin_us(100000);
}

int main(int argument_count, char **arguments)
{
	if (argument_count > 1 && strcmp(arguments[1], "forever") == 0) {
		say_ready();
		sleep_us(60000000);
	}
	if (pipe(requests) != 0 || pipe(answers) != 0)
		abort();
	measure("nap", nap, NULL);
	measure("time_out", time_out, NULL);
	measure("take_lock", take_lock, hold_lock);
	measure("ask", ask, answer_late);
	measure("ask_often", ask_often, answer_soon);
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	measure("compete", compete, hog);
	return 0;
}
