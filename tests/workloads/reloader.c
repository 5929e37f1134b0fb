/*
 * usage: reloader LIBRARY COUNT [--await [--cover]]
 *
 * Loads LIBRARY (a build of modules/plugin.c), calls it and unloads it, COUNT times. Then prints by how many pages its
 * address space has grown since the first time. Only the library has span markers.
 *
 * With --await, the program prints "ready", and then does all of that at each SIGUSR1 and prints "done" and the number
 * of the round. With --cover, each round ends by mapping zero-filled pages at the addresses that the library had.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "workload.h"

/* Returns the address at which the library was last loaded. */
static char *reload(const char *path, long count)
{
	long first_pages = 0;
	Dl_info library = { 0 };
	for (; count > 0; count--) {
		void *plugin = dlopen(path, RTLD_NOW);
		void *function = dlsym(plugin, "mark_in_plugin");
		dladdr(function, &library);
		((void (*)(void))function)();
		dlclose(plugin);
		first_pages = first_pages ?: mapped_pages();
	}
	printf("%ld\n", mapped_pages() - first_pages);
	return library.dli_fbase;
}

/* Maps a zero-filled page at each unmapped address in the megabyte that begins at `start`. */
static void cover(char *start)
{
	size_t page_bytes = (size_t)getpagesize();
	for (char *page = start; page < start + (1 << 20); page += page_bytes)
		(void)mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
		           -1, 0);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	long count = strtol(argv[2], NULL, 10);
	if (argc == 3) {
		reload(argv[1], count);
		return 0;
	}
	for (int round = 1;; round++) {
		await_signal(round);
		char *start = reload(argv[1], count);
		if (argc > 4)
			cover(start);
		printf("done %d\n", round);
		fflush(stdout);
	}
}
