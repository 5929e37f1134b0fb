/*
 * Helpers that the workloads share. A workload is a program that a test records. It is designed so that the test knows
 * what the recording must contain.
 */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Declares a static function that appears in stacks under its own name, because the compiler does not inline it. */
#ifdef __clang__
#define FRAME __attribute__((noinline)) static
#else
#define FRAME __attribute__((noipa)) static
#endif

#define ALWAYS_INLINE __attribute__((always_inline)) static inline

ALWAYS_INLINE uint64_t clock_us(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* Does a fixed amount of work. It is inlined, so its samples fall in the calling function. */
ALWAYS_INLINE void burn(uint64_t iterations)
{
	/* Hides the count from the compiler, so that the same loop is generated for every caller. */
	__asm__ volatile("" : "+r"(iterations));
	for (uint64_t value = 1; iterations--; value = value * 3 + 1)
		__asm__ volatile("" : "+r"(value));
}

/* Spins until the calling thread has used this much more CPU time, however busy the machine is. */
ALWAYS_INLINE void spin_us(uint64_t duration_us)
{
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + duration_us;
	     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		burn(30000);
}

ALWAYS_INLINE void sleep_us(uint64_t duration_us)
{
	struct timespec duration = { (time_t)(duration_us / 1000000), (long)(duration_us % 1000000 * 1000) };
	nanosleep(&duration, NULL);
}

/* Returns the size of this process's address space, in pages. */
static inline long mapped_pages(void)
{
	char text[32] = "";
	FILE *file = fopen("/proc/self/statm", "r");
	if (!fgets(text, sizeof(text), file))
		abort();
	fclose(file);
	return strtol(text, NULL, 10);
}

/* Prints "ready", which tells the test that it may attach a recorder. */
ALWAYS_INLINE void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

/* Waits for the SIGUSR1 that starts a round. Rounds count from 1, and "ready" is printed before the first one. */
static inline void await_signal(int round)
{
	sigset_t go;
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	if (round == 1)
		say_ready();
	int number;
	sigwait(&go, &number);
}
