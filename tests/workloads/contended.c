/*
 * usage: contended now|later
 *
 * Runs more busy threads than there are CPUs, while another thread keeps preempting them. The threads cause a known
 * number of each kind of event that spperf can record, and the program prints those numbers as JSON. With "later", it
 * waits for SIGUSR1 before it starts.
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <spperf.h>

#include "workload.h"

/* Threads start in several waves, because the recorder has separate code for a thread's first event. */
#define WAVE_COUNT 3
#define ROUNDS_PER_WAVE 500
#define ROUNDS_PER_NAP 20
#define THREAD_LIMIT 64

/* Larger than the default sampling interval of --alloc, so that every allocation is recorded. */
#define BLOCK_BYTES 40000

/* A USDT probe without arguments, as sys/sdt.h would make it. The cross-build for arm64 lacks that header. */
#define PROBE(name)                                                                                                    \
	__asm__ volatile("1: nop\n"                                                                                    \
	                 ".pushsection .note.stapsdt, \"\", @note\n"                                                   \
	                 ".balign 4\n"                                                                                 \
	                 ".4byte 8, 3f - 2f, 3\n"                                                                      \
	                 ".asciz \"stapsdt\"\n"                                                                        \
	                 "2: .8byte 1b, 0, 0\n"                                                                        \
	                 ".asciz \"contended\", \"" name "\", \"\"\n"                                                  \
	                 "3: .balign 4\n"                                                                              \
	                 ".popsection")

static unsigned rounds_per_thread;
static _Atomic unsigned round_count, nap_count;
static _Atomic bool is_done;

FRAME void inner_call(void)
{
	burn(50);
}

FRAME void outer_call(void)
{
	inner_call();
	burn(50);
}

FRAME void allocate_block(void)
{
	void *volatile block = malloc(BLOCK_BYTES);
	free(block);
}

FRAME void touch_page(volatile char *page)
{
	*page = 1;
}

FRAME void nap(void)
{
	sleep_us(20000);
}

static long blocking_count(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

FRAME void *work(void *unused)
{
	size_t page_bytes = (size_t)getpagesize(), size_bytes = rounds_per_thread * page_bytes;
	char *pages = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, size_bytes, MADV_NOHUGEPAGE);
	for (unsigned round = 0; round < rounds_per_thread; round++, round_count++) {
		{
			SPPERF_SCOPE("marked");
			burn(50);
		}
		PROBE("begin");
		burn(50);
		PROBE("end");
		outer_call();
		allocate_block();
		touch_page(pages + round * page_bytes);
		if (round % ROUNDS_PER_NAP)
			continue;
		/*
		 * A thread that is preempted for the whole length of its sleep never blocks, so there is no wait to
		 * count.
		 */
		long before = blocking_count();
		nap();
		nap_count += blocking_count() != before;
	}
	return unused;
}

static void *preempt(void *unused)
{
	while (!is_done)
		sleep_us(3000);
	return unused;
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "later") == 0) {
		sigset_t signals;
		sigemptyset(&signals);
		sigaddset(&signals, SIGUSR1);
		sigprocmask(SIG_BLOCK, &signals, NULL);
		say_ready();
		sigwait(&signals, &(int){ 0 });
	}
	/*
	 * A low priority lets the recorder run first, so its ring buffers do not fill up however slow the machine is.
	 */
	setpriority(PRIO_PROCESS, 0, 15);
	long wanted_count = 2 * sysconf(_SC_NPROCESSORS_ONLN) + 6;
	unsigned thread_count = wanted_count < THREAD_LIMIT ? (unsigned)wanted_count : THREAD_LIMIT;
	rounds_per_thread = ROUNDS_PER_WAVE / thread_count;
	/* Faults in the code of touch_page(), so that each later call faults only on the page that it is given. */
	touch_page(&(char){ 0 });

	pthread_t preempter, threads[THREAD_LIMIT];
	pthread_create(&preempter, NULL, preempt, NULL);
	for (int wave = 0; wave < WAVE_COUNT; wave++) {
		for (unsigned i = 0; i < thread_count; i++)
			pthread_create(&threads[i], NULL, work, NULL);
		for (unsigned i = 0; i < thread_count; i++)
			pthread_join(threads[i], NULL);
	}
	is_done = true;
	pthread_join(preempter, NULL);
	printf("{\"rounds\": %u, \"naps\": %u, \"block_bytes\": %d}\n", round_count, nap_count, BLOCK_BYTES);
	return 0;
}
