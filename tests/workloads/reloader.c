/*
 * Has no markers itself. It loads a library, calls it and unloads it, again and again, and prints by how many pages it
 * has grown since the first time.
 *
 * usage: reloader LIBRARY COUNT
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "workload.h"

int main(int argc, char **argv)
{
	long first_pages = 0;
	for (long left = argc > 2 ? strtol(argv[2], NULL, 10) : 0; left > 0; left--) {
		void *plugin = dlopen(argv[1], RTLD_NOW);
		((void (*)(void))dlsym(plugin, "mark_in_plugin"))();
		dlclose(plugin);
		first_pages = first_pages ?: mapped_pages();
	}
	printf("%ld\n", mapped_pages() - first_pages);
	return 0;
}
