/*
 * usage: periodic timer PERIOD_US BUSY_PERCENT DURATION_MS
 *        periodic busy PERIOD_US DURATION_MS
 *        periodic faults LOOP_LENGTH
 *
 * Programs with which a constant sampling period falls into step. Each runs in a second thread, which inherits its perf
 * events if there is no BPF.
 *
 * "timer" wakes at exact multiples of the period, and spends equal times in first_phase() and second_phase(), which
 * together take BUSY_PERCENT of the period. It prints the microseconds of CPU time that the process has used.
 *
 * "busy" is like "timer", but never sleeps. The clock alone decides which phase it is in.
 *
 * "faults" makes 40,000 page faults. Of every LOOP_LENGTH, first_phase() makes one half and second_phase() the other.
 */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workload.h"

#define FAULT_COUNT 40000

static char *pages;
static size_t page_bytes;

ALWAYS_INLINE void work(uint64_t amount)
{
	if (pages) {
		for (size_t page = 0; page < amount; page++)
			((volatile char *)pages)[page * page_bytes] = 1;
		madvise(pages, amount * page_bytes, MADV_DONTNEED);
		return;
	}
	for (uint64_t end_us = clock_us(CLOCK_MONOTONIC) + amount; clock_us(CLOCK_MONOTONIC) < end_us;)
		burn(300);
}

FRAME void first_phase(uint64_t amount)
{
	work(amount);
}

FRAME void second_phase(uint64_t amount)
{
	work(amount);
}

static void *follow_timer(void *context)
{
	char **arguments = context;
	uint64_t period_us = strtoul(arguments[0], NULL, 10),
		 phase_us = period_us * strtoul(arguments[1], NULL, 10) / 200;
	uint64_t due_us = clock_us(CLOCK_MONOTONIC), end_us = due_us + 1000 * strtoul(arguments[2], NULL, 10);
	prctl(PR_SET_TIMERSLACK, 1);
	/* Where it is allowed, real-time priority keeps the loop punctual on a busy machine. */
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	while ((due_us += period_us) < end_us) {
		struct timespec due = { (time_t)(due_us / 1000000), (long)(due_us % 1000000 * 1000) };
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		first_phase(phase_us);
		second_phase(phase_us);
	}
	printf("%lu\n", (unsigned long)clock_us(CLOCK_PROCESS_CPUTIME_ID));
	return NULL;
}

static void *stay_busy(void *context)
{
	char **arguments = context;
	uint64_t phase_us = strtoul(arguments[0], NULL, 10) / 2;
	uint64_t end_us = clock_us(CLOCK_MONOTONIC) + 1000 * strtoul(arguments[1], NULL, 10);
	for (uint64_t now_us; (now_us = clock_us(CLOCK_MONOTONIC)) < end_us;)
		(now_us / phase_us % 2 ? second_phase : first_phase)(phase_us - now_us % phase_us);
	printf("%lu\n", (unsigned long)clock_us(CLOCK_PROCESS_CPUTIME_ID));
	return NULL;
}

static void *make_faults(void *context)
{
	size_t length = strtoul(*(char **)context, NULL, 10);
	page_bytes = (size_t)getpagesize();
	pages = mmap(NULL, length * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (size_t made = 0; pages != MAP_FAILED && made < FAULT_COUNT; made += length) {
		first_phase(length / 2);
		second_phase(length / 2);
	}
	return NULL;
}

int main(int count, char **arguments)
{
	/* The number of arguments tells the modes apart. */
	void *(*const modes[])(void *) = { make_faults, stay_busy, follow_timer };
	pthread_t thread;
	if (count < 3 || count > 5 || pthread_create(&thread, NULL, modes[count - 3], arguments + 2) != 0)
		return 2;
	return pthread_join(thread, NULL);
}
