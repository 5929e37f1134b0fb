/*
 * usage: jit_dump [wait]
 *
 * Imitates a JIT compiler that writes /tmp/jit-PID.dump. It also writes a perf map, in which all code is "from_map".
 * Each step runs generated code for 40 ms of CPU time, with no pause before the next:
 *
 *   run_first > first_code     at shop.src:7
 *   run_second > second_code   at the same address
 *   run_moved > second_code    after the code was moved
 *   run_child > second_code    in a forked child, although the parent has meanwhile put third_code at that address
 *
 * With "wait", it prints "ready" once first_code is in the file, and runs the steps at SIGUSR1.
 */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jitdump_writer.h"
#include "workload.h"

/* Machine code for a function that sets up a frame pointer, and counts its argument down to 0. */
#if defined(__x86_64__)
static const uint8_t countdown[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#else
static const uint32_t countdown[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#endif

static uint64_t now_ns(void)
{
	return clock_us(CLOCK_MONOTONIC) * 1000;
}

#define DEFINE_STEP(name)                                                                                              \
	FRAME void name(char *code)                                                                                    \
	{                                                                                                              \
		memcpy(code, countdown, sizeof(countdown));                                                            \
		__builtin___clear_cache(code, code + sizeof(countdown));                                               \
		for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + 40000;                                      \
		     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)                                                      \
			((void (*)(uint64_t))code)(1000000);                                                           \
	}

DEFINE_STEP(run_first)
DEFINE_STEP(run_second)
DEFINE_STEP(run_moved)
DEFINE_STEP(run_child)

static FILE *create_file(const char *prefix, const char *suffix)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/%s-%d.%s", prefix, getpid(), suffix);
	FILE *file = fopen(path, "w+");
	if (!file)
		exit(1);
	return file;
}

int main(int argument_count, __attribute__((unused)) char **arguments)
{
	FILE *dump = create_file("jit", "dump"), *map = create_file("perf", "map");
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (code == MAP_FAILED || mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		return 1;
	fprintf(map, "%lx 1000 from_map\n", (unsigned long)code);
	fflush(map);
	struct dump_header header = dump_header_of(getpid());
	fwrite(&header, sizeof(header), 1, dump);

	struct dump_code place = { getpid(), (uintptr_t)code, sizeof(countdown), 1 };
	dump_lines(dump, place.address, &(struct dump_line){ place.address, 7, 0, "shop.src" }, 1);
	dump_load(dump, now_ns(), place, "first_code");
	if (argument_count > 1)
		await_signal(1);
	run_first(code);
	place.index++;
	dump_load(dump, now_ns(), place, "second_code");
	run_second(code);
	code += 1024;
	dump_move(dump, now_ns(), place, (uintptr_t)code);
	run_moved(code);

	if (fork() == 0) {
		run_child(code);
		_exit(0);
	}
	dump_load(dump, now_ns(), (struct dump_code){ getpid(), (uintptr_t)code, sizeof(countdown), 3 }, "third_code");
	wait(NULL);
	return 0;
}
