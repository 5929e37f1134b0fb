/*
 * The workloads that compare.c runs under each profiler. Each runs for about 300 ms, and prints one number:
 *
 *	loops interruptions DEPTH   the percentage of its time that interrupts took, measured by a loop that
 *	                            reads the clock below DEPTH frames of 512 bytes
 *	loops ping-pong             the nanoseconds that a byte takes to another thread and back, through pipes
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

#define DURATION_NS 300000000
#define FRAME_BYTES 512

/*
 * A gap between two readings of the clock counts as an interrupt if it lies between these limits. A shorter gap is the
 * loop's own time. A longer gap is due to another task or the hypervisor, and is left out of the total time too.
 */
#define SHORTEST_GAP_NS 400
#define LONGEST_GAP_NS 150000

#define ROUND_TRIPS_PER_BATCH 1000

static int pipes[2][2];

ALWAYS_INLINE uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

FRAME double count_interruptions(void)
{
	uint64_t taken_ns = 0, total_ns = 0;
	for (uint64_t last_ns = now_ns(); total_ns < DURATION_NS;) {
		uint64_t gap_ns = now_ns() - last_ns;
		last_ns += gap_ns;
		total_ns += gap_ns < LONGEST_GAP_NS ? gap_ns : 0;
		taken_ns += gap_ns > SHORTEST_GAP_NS && gap_ns < LONGEST_GAP_NS ? gap_ns : 0;
	}
	return 100 * (double)taken_ns / (double)total_ns;
}

FRAME double descend(unsigned long depth)
{
	char frame[FRAME_BYTES - 16];
	memset(frame, 1, sizeof(frame));
	double result = depth ? descend(depth - 1) : count_interruptions();
	__asm__ volatile("" : : "r"(frame) : "memory");
	return result;
}

static void *echo(void *unused)
{
	for (char byte; read(pipes[0][0], &byte, 1) == 1 && write(pipes[1][1], &byte, 1) == 1;)
		;
	return unused;
}

static int compare(const void *left, const void *right)
{
	return (*(const uint64_t *)left > *(const uint64_t *)right) -
	       (*(const uint64_t *)left < *(const uint64_t *)right);
}

/* Returns the nanoseconds per round trip in the median batch. A batch is long enough to include several samples. */
static double ping_pong(void)
{
	static uint64_t batches_ns[4096];
	pthread_t thread;
	if (pipe(pipes[0]) != 0 || pipe(pipes[1]) != 0 || pthread_create(&thread, NULL, echo, NULL) != 0)
		abort();
	size_t count = 0;
	for (uint64_t end_ns = now_ns() + DURATION_NS; now_ns() < end_ns && count < 4096; count++) {
		uint64_t start_ns = now_ns();
		char byte = 0;
		for (int i = 0; i < ROUND_TRIPS_PER_BATCH; i++)
			if (write(pipes[0][1], &byte, 1) != 1 || read(pipes[1][0], &byte, 1) != 1)
				abort();
		batches_ns[count] = now_ns() - start_ns;
	}
	qsort(batches_ns, count, sizeof(*batches_ns), compare);
	uint64_t median_ns = batches_ns[count / 2];
	return (double)median_ns / ROUND_TRIPS_PER_BATCH;
}

int main(int argument_count, char **arguments)
{
	printf("%f\n", argument_count > 2 ? descend(strtoul(arguments[2], NULL, 10)) : ping_pong());
	return 0;
}
