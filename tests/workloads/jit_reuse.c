/*
 * usage: jit_reuse [ANYTHING]
 *
 * Imitates a JIT compiler that reuses an address, and names its code in /tmp/perf-PID.map. It runs the code at one
 * address under the name "first_code" for 100 ms of CPU time, and then under the name "second_code" for 200 ms. Code at
 * a second address runs for 100 ms, and gets the name "late_code" only just before the program exits.
 *
 * The code is in anonymous memory. With an argument it is in a memfd, as the code of .NET is.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

/* Machine code for a function that sets up a frame pointer, and counts its argument down to 0. */
#if defined(__x86_64__)
static const uint8_t countdown[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#else
static const uint32_t countdown[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#endif

static void announce(FILE *map, const char *code, const char *name)
{
	fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(countdown), name);
	fflush(map);
}

FRAME void run_code(char *code, uint64_t duration_us)
{
	memcpy(code, countdown, sizeof(countdown));
	__builtin___clear_cache(code, code + sizeof(countdown));
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + duration_us;
	     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		((void (*)(uint64_t))code)(1000000);
}

int main(int argument_count, __attribute__((unused)) char **arguments)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	int fd = argument_count > 1 ? memfd_create("doublemapper", 0) : -1;
	if (fd >= 0 && ftruncate(fd, 4096) != 0)
		return 1;
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	if (!map || code == MAP_FAILED)
		return 1;

	announce(map, code, "first_code");
	run_code(code, 100000);
	/* The lines of a perf map have no timestamps, so let the recorder catch up before the name changes. */
	sleep_us(400000);
	announce(map, code, "second_code");
	run_code(code, 200000);
	run_code(code + 1024, 100000);
	announce(map, code + 1024, "late_code");
	return 0;
}
