/* Generates a small function at run time, as a JIT compiler does, and names it in the process's perf map. */
#pragma once

#include <string.h>
#include <unistd.h>

#include "../workload.h"

/* Sets up a frame pointer, and counts its argument down to 0. */
#if defined(__x86_64__)
static const uint8_t countdown[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#else
static const uint32_t countdown[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#endif

static void publish(pid_t pid, const char *code, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);
	FILE *map = fopen(path, "a");
	if (!map)
		abort();
	fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(countdown), name);
	fclose(map);
}

/* Without a name, the function is left out of the map. */
static void generate(char *code, const char *name)
{
	memcpy(code, countdown, sizeof(countdown));
	__builtin___clear_cache(code, code + sizeof(countdown));
	if (name)
		publish(getpid(), code, name);
}

/* Runs the generated function for 60 ms of CPU time. */
ALWAYS_INLINE void run_generated(const char *code)
{
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + 60000; clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		((void (*)(uint64_t))code)(1000000);
}
