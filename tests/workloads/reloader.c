/*
 * Has no markers itself. It loads a library, calls it and unloads it, again and again, and prints by how many pages it
 * has grown since the first time.
 *
 * usage: reloader LIBRARY COUNT [--await]    With --await, it does all that at each SIGUSR1.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "workload.h"

static void reload(const char *path, long count)
{
	long first_pages = 0;
	for (; count > 0; count--) {
		void *plugin = dlopen(path, RTLD_NOW);
		((void (*)(void))dlsym(plugin, "mark_in_plugin"))();
		dlclose(plugin);
		first_pages = first_pages ?: mapped_pages();
	}
	printf("%ld\n", mapped_pages() - first_pages);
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
		reload(argv[1], count);
		printf("done %d\n", round);
		fflush(stdout);
	}
}
