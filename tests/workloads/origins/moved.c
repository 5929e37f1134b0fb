/*
 * usage: moved HOW [later]
 *
 * Replaces the pages of hot_outer(), hot_inner() and spare() with anonymous memory, before it prints "ready", or with
 * "later" after the first SIGUSR1. After that signal it spends 100 ms of CPU time in main -> hot_outer -> hot_inner.
 * Then it prints "done", and exits after another SIGUSR1. HOW is one of:
 *
 *	stay      moves nothing
 *	protect   fills the memory, and then makes it executable
 *	late      maps the memory as executable, and fills it 50 ms later
 *	memfd     maps a memfd that has the bytes
 *	altered   like protect, but puts the generated function "impostor" in place of spare(), and runs it as well
 */
#include <sys/mman.h>

#include "generated.h"

/* The largest page size of any supported machine. */
#define BLOCK_BYTES 65536

__attribute__((section(".text.sorted.1"), aligned(BLOCK_BYTES))) FRAME void hot_inner(void)
{
	burn(100000);
}

__attribute__((section(".text.sorted.1"))) FRAME void hot_outer(void)
{
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + 100000; clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		hot_inner();
}

__attribute__((section(".text.sorted.2"), aligned(BLOCK_BYTES))) FRAME void spare(void)
{
	burn(1);
}

/* This function is not moved. It marks the end of what is. */
__attribute__((section(".text.sorted.3"), aligned(BLOCK_BYTES))) FRAME void move_text(const char *how)
{
	char *start = (char *)((uintptr_t)hot_inner / BLOCK_BYTES * BLOCK_BYTES);
	size_t size_bytes = (size_t)((char *)move_text - start);
	char *copy = memcpy(malloc(size_bytes), start, size_bytes);
	if (strcmp(how, "memfd") == 0) {
		int fd = memfd_create("text", 0);
		if (write(fd, copy, size_bytes) != (ssize_t)size_bytes ||
		    mmap(start, size_bytes, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, fd, 0) != start)
			abort();
	} else {
		int executable = strcmp(how, "late") == 0 ? PROT_EXEC : 0;
		if (mmap(start, size_bytes, PROT_READ | PROT_WRITE | executable,
		         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != start)
			abort();
		sleep_us(executable ? 50000 : 0);
		memcpy(start, copy, size_bytes);
		if (strcmp(how, "altered") == 0)
			generate((char *)spare, "impostor");
		if (!executable)
			mprotect(start, size_bytes, PROT_READ | PROT_EXEC);
	}
	__builtin___clear_cache(start, start + size_bytes);
	free(copy);
}

int main(int count, char **arguments)
{
	if (count < 2)
		return 2;
	if (count > 2)
		await_signal(1);
	if (strcmp(arguments[1], "stay") != 0)
		move_text(arguments[1]);
	if (count == 2)
		await_signal(1);
	hot_outer();
	if (strcmp(arguments[1], "altered") == 0)
		run_generated((char *)spare);
	puts("done");
	fflush(stdout);
	await_signal(2);
	return 0;
}
