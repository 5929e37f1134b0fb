/*
 * usage: multiply WHAT COUNT
 *
 * Creates more and more of one thing that the recorder has to remember, to test its memory limit. It prints "ready"
 * first. WHAT is one of these:
 *
 *	stacks      random call paths of 200 frames, which never repeat
 *	recursion   random call paths of 20 frames, each ending in a recursion of 3,000 frames
 *	threads     COUNT threads, one after another
 *	names       COUNT names for one thread
 *	mappings    COUNT executable mappings, and then 100 children that inherit them
 *	processes   COUNT child processes, each of which executes this program again
 *	parallel    four threads that compute, allocate, sleep and start processes; COUNT must be a multiple of 4
 *
 * Every mode but "mappings" marks exactly COUNT spans named "unit". Each contains about 1 ms of CPU time or less.
 */
#include <fcntl.h>
#include <pthread.h>
#include <spperf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

#define BRANCHING_DEPTH 200
#define RECURSION_DEPTH 3000
#define PARALLEL_THREADS 4

static long count;
static int recursion_depth;
static volatile int returns;

FRAME void leaf(uint64_t duration_us)
{
	spin_us(duration_us);
}

FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		leaf(250);
	returns++;
}

static void (*branches[2])(int depth);

#define BRANCH(name)                                                                                                   \
	FRAME void name(int depth)                                                                                     \
	{                                                                                                              \
		if (depth)                                                                                             \
			branches[random() & 1](depth - 1);                                                             \
		else                                                                                                   \
			recurse(recursion_depth);                                                                      \
		returns++;                                                                                             \
	}

BRANCH(left)
BRANCH(right)

FRAME void new_stacks(int depth)
{
	branches[0] = left;
	branches[1] = right;
	for (long i = 0; i < count; i++) {
		SPPERF_SCOPE("unit");
		for (int j = 0; j < 4; j++)
			left(depth);
	}
}

FRAME void *one_unit(void *unused)
{
	SPPERF_SCOPE("unit");
	leaf(20);
	return unused;
}

FRAME void new_threads(void)
{
	for (long i = 0; i < count; i++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, one_unit, NULL) == 0)
			pthread_join(thread, NULL);
	}
}

FRAME void new_thread_names(void)
{
	for (long i = 0; i < count; i++) {
		char name[64];
		snprintf(name, sizeof(name), "%ld-is-the-request-that-this-thread-serves", i);
		SPPERF_THREAD_NAME(name);
		SPPERF_SCOPE("unit");
		burn(10000);
	}
}

FRAME void run_child(char **arguments)
{
	if (fork() == 0) {
		if (arguments)
			execv("/proc/self/exe", arguments);
		leaf(5000);
		_exit(0);
	}
	wait(NULL);
}

/* Maps this program's file COUNT times, and then forks 100 children, each of which inherits all the mappings. */
FRAME void new_mappings(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	for (long i = 0; i < count; i++) {
		if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
			exit(1);
		burn(30000);
	}
	for (int i = 0; i < 100; i++)
		run_child(NULL);
	leaf(300000);
}

FRAME void *work_and_wait(void *unused)
{
	for (long i = 0; i < count / PARALLEL_THREADS; i++) {
		SPPERF_SCOPE("unit");
		leaf(1000);
		free(memset(malloc(100000), 1, 100));
		if (i % 10 == 0)
			sleep_us(2000);
		if (i % 50 == 0)
			run_child((char *[]){ "multiply", "threads", "0", NULL });
	}
	return unused;
}

FRAME void work_in_parallel(void)
{
	pthread_t threads[PARALLEL_THREADS];
	for (int i = 0; i < PARALLEL_THREADS; i++)
		pthread_create(&threads[i], NULL, work_and_wait, NULL);
	for (int i = 0; i < PARALLEL_THREADS; i++)
		pthread_join(threads[i], NULL);
}

int main(int argument_count, char **arguments)
{
	const char *what = argument_count == 3 ? arguments[1] : "";
	count = *what ? strtol(arguments[2], NULL, 10) : 0;
	say_ready();
	if (strcmp(what, "stacks") == 0) {
		new_stacks(BRANCHING_DEPTH);
	} else if (strcmp(what, "recursion") == 0) {
		recursion_depth = RECURSION_DEPTH;
		new_stacks(20);
	} else if (strcmp(what, "threads") == 0) {
		new_threads();
	} else if (strcmp(what, "names") == 0) {
		new_thread_names();
	} else if (strcmp(what, "mappings") == 0) {
		new_mappings();
	} else if (strcmp(what, "processes") == 0) {
		for (long i = 0; i < count; i++)
			run_child((char *[]){ "multiply", "threads", "1", NULL });
	} else if (strcmp(what, "parallel") == 0) {
		work_in_parallel();
	} else {
		return 2;
	}
	return 0;
}
