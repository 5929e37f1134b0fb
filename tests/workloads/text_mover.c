/*
 * Replaces a page of its own code with an anonymous copy when it starts, as programs do to get huge pages. A uprobe's
 * breakpoint that is copied with the code would kill the program, so tests check that it survives being recorded.
 *
 *	text_mover               moves its code, calls handle() 10 times, and prints "ready"
 *	text_mover linger FILE   does that too, and calls handle() 10 more times once FILE exists
 *	text_mover stay FILE     does not move its code; calls handle() 10 times once it is probed and FILE exists
 *
 * By default it moves a finished copy into place with mremap(). Built with -DIN_PLACE -fno-plt, it maps fresh memory
 * over the code, and then fills that memory.
 */
#include <sys/mman.h>

#include "breakpoints.h"

/* This function has a page of its own, so that it can run while the page of handle() is being replaced. */
__attribute__((noinline, section("mover"), aligned(4096))) static void move_page(char *page, size_t size_bytes)
{
	char *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(copy, page, size_bytes);
#ifdef IN_PLACE
	if (mmap(page, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page)
		abort();
	memcpy(page, copy, size_bytes);
	mprotect(page, size_bytes, PROT_READ | PROT_EXEC);
#else
	mprotect(copy, size_bytes, PROT_READ | PROT_EXEC);
	if (mremap(copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, page) != page)
		abort();
#endif
}

int main(int count, char **arguments)
{
	if (count > 2 && strcmp(arguments[1], "stay") == 0) {
		await_probed(true);
		await_file(arguments[2]);
		handle_many(10);
		return 0;
	}
	size_t page_bytes = (size_t)getpagesize();
	move_page((char *)handle - (uintptr_t)handle % page_bytes, page_bytes);
	handle_many(10);
	say_ready();
	if (count > 2) {
		await_file(arguments[2]);
		handle_many(10);
	}
	return 0;
}
