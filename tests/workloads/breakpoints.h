/*
 * For the workloads that check whether uprobes harm a process. It defines a function for tests to probe, and lets the
 * program find out whether a recorder has set breakpoints or USDT semaphores in its memory.
 */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

/* The USDT probe test:NAME, which has no arguments. Its semaphore is the variable NAME_semaphore. */
#define USDT_PROBE(name)                                                                                               \
	__asm__ volatile("1: nop\n"                                                                                    \
	                 ".pushsection .note.stapsdt, \"\", \"note\"\n"                                                \
	                 ".balign 4\n"                                                                                 \
	                 ".4byte 8, 3f - 2f, 3\n"                                                                      \
	                 ".asciz \"stapsdt\"\n"                                                                        \
	                 "2: .8byte 1b, 0, " #name "_semaphore\n"                                                      \
	                 ".asciz \"test\", \"" #name "\", \"\"\n"                                                      \
	                 "3: .balign 4\n"                                                                              \
	                 ".popsection")

#define USDT_SEMAPHORE(name) __attribute__((used, section(".probes"))) volatile unsigned short name##_semaphore

USDT_SEMAPHORE(begin);
USDT_SEMAPHORE(end);

/* Tests probe this function, the USDT probes test:begin and test:end in it, or its allocation of 32 bytes. */
FRAME void handle(void)
{
	USDT_PROBE(begin);
	void *volatile block = malloc(32);
	free(block);
	USDT_PROBE(end);
}

ALWAYS_INLINE void handle_many(int count)
{
	while (count--)
		handle();
}

/*
 * Whether the first bytes of a function differ from those in its file, as they do once a breakpoint is set there. The
 * file must be position-independent, so that an offset from its load address is also an offset in the file.
 */
ALWAYS_INLINE bool differs_from_file(const void *code)
{
	char in_file[96];
	Dl_info module;
	int fd = dladdr(code, &module) ? open(module.dli_fname, O_RDONLY) : -1;
	if (fd < 0 || pread(fd, in_file, sizeof(in_file), (const char *)code - (const char *)module.dli_fbase) < 0)
		abort();
	close(fd);
	return memcmp(code, in_file, sizeof(in_file)) != 0;
}

/* Whether handle() or free() has a breakpoint, or one of the USDT semaphores is set. */
ALWAYS_INLINE bool is_probed(void)
{
	return differs_from_file(handle) || differs_from_file(dlsym(RTLD_NEXT, "free")) || begin_semaphore ||
	       end_semaphore;
}

/* Waits for up to 20 seconds until is_probed() equals `wanted`. Then prints the actual state: "probed" or "clean". */
ALWAYS_INLINE void await_probed(bool wanted)
{
	for (int round = 0; is_probed() != wanted && round < 2000; round++)
		sleep_us(10000);
	puts(is_probed() ? "probed" : "clean");
	fflush(stdout);
}

ALWAYS_INLINE void await_file(const char *path)
{
	while (access(path, F_OK) != 0)
		sleep_us(10000);
}
