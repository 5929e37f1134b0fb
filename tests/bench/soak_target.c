/*
 * usage: soak_target SECONDS LIBRARY DIRECTORY
 *
 * The workload of soak.c. It keeps starting threads and processes, keeps loading new copies of LIBRARY that it writes
 * to DIRECTORY, and never repeats a stack or a tag. Every 70th round has a slow span named "checkpoint", for a trigger
 * to fire on. At the end it prints how many spans it and its children marked, and their CPU time in microseconds.
 *
 * Without arguments it acts as one of those children, and marks one span.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <spperf.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

#define ROUND_US 100000
#define THREADS_PER_ROUND 3
#define REQUESTS_PER_THREAD 20
#define SLOW_ROUND_INTERVAL 70

/* The library's build id starts with these bytes. In each copy, the bytes after them are set to a new number. */
#define BUILD_ID_START "soaksoak"

static _Atomic uint64_t span_count, request_count;

static void descend(uint64_t path, unsigned depth);

#define TURN(name)                                                                                                     \
	FRAME void name(uint64_t path, unsigned depth)                                                                 \
	{                                                                                                              \
		descend(path, depth);                                                                                  \
	}
TURN(north)
TURN(east)
TURN(south)
TURN(west)

static void descend(uint64_t path, unsigned depth)
{
	static void (*const turns[])(uint64_t, unsigned) = { north, east, south, west };
	if (depth)
		turns[path % 4](path / 4, depth - 1);
	else
		spin_us(100);
}

static void *serve(void *unused)
{
	SPPERF_THREAD_NAME("worker");
	for (int i = 0; i < REQUESTS_PER_THREAD; i++) {
		uint64_t id = ++request_count;
		char tag[64];
		snprintf(tag, sizeof(tag), "GET /orders/%llu", (unsigned long long)id);
		SPPERF_ASYNC_BEGIN("order", id);
		SPPERF_SCOPE_TAG("request", tag);
		descend(id * UINT64_C(0x9e3779b97f4a7c15) >> 16, 24);
		SPPERF_ASYNC_END(id);
		span_count += 2;
	}
	return unused;
}

static void run_threads(void)
{
	pthread_t threads[THREADS_PER_ROUND];
	for (int i = 0; i < THREADS_PER_ROUND; i++)
		if (pthread_create(&threads[i], NULL, serve, NULL) != 0)
			abort();
	for (int i = 0; i < THREADS_PER_ROUND; i++)
		pthread_join(threads[i], NULL);
}

static void run_child(char *program)
{
	pid_t pid;
	if (posix_spawn(&pid, program, NULL, NULL, (char *[]){ program, NULL }, environ) != 0)
		abort();
	waitpid(pid, NULL, 0);
	span_count++;
}

static int be_child(void)
{
	SPPERF_SCOPE("child");
	spin_us(2000);
	return 0;
}

static void run_new_library(const char *original, const char *directory, uint64_t number)
{
	static char image[1 << 20];
	FILE *file = fopen(original, "re");
	size_t size_bytes = file ? fread(image, 1, sizeof(image), file) : 0;
	char *build_id = memmem(image, size_bytes, BUILD_ID_START, strlen(BUILD_ID_START));
	if (!build_id || fclose(file) != 0)
		abort();
	memcpy(build_id + strlen(BUILD_ID_START), &number, sizeof(number));

	char path[4096];
	snprintf(path, sizeof(path), "%s/plugin-%d-%llu.so", directory, getpid(), (unsigned long long)number);
	file = fopen(path, "we");
	if (!file || fwrite(image, size_bytes, 1, file) != 1 || fclose(file) != 0)
		abort();
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		abort();
	((void (*)(uint64_t))dlsym(library, "work_in_library"))(2000);
	sleep_us(ROUND_US);
	dlclose(library);
	unlink(path);
}

static void be_slow(void)
{
	SPPERF_SCOPE("checkpoint");
	sleep_us(ROUND_US);
	span_count++;
}

static uint64_t cpu_time_us(int who)
{
	struct rusage usage;
	getrusage(who, &usage);
	return (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
	                  usage.ru_stime.tv_usec);
}

int main(int argument_count, char **arguments)
{
	if (argument_count != 4)
		return be_child();
	uint64_t end_us = clock_us(CLOCK_MONOTONIC) + strtoull(arguments[1], NULL, 10) * 1000000;
	for (uint64_t round = 1; clock_us(CLOCK_MONOTONIC) < end_us; round++) {
		run_threads();
		run_child(arguments[0]);
		run_new_library(arguments[2], arguments[3], round);
		if (round % SLOW_ROUND_INTERVAL == 0)
			be_slow();
	}
	printf("%llu %llu\n", (unsigned long long)span_count,
	       (unsigned long long)cpu_time_us(RUSAGE_SELF) + cpu_time_us(RUSAGE_CHILDREN));
	return 0;
}
