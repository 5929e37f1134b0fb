/*
 * usage: host [--await] LIBRARY...
 *
 * Marks spans in a program, in a library that it is linked to, and in libraries that it loads with dlopen(). All the
 * libraries are builds of library.c. Inside the spans "host" and "linked", it loads each LIBRARY in turn, calls it and
 * unloads it. Each LIBRARY calls back into innermost(), which marks a span too.
 *
 * With --await, the program prints "ready" and waits for SIGUSR1 first. If the environment variable BUFFERED is set, it
 * waits until its thread has a buffer (see buffered.h).
 */
#include <dlfcn.h>
#include <string.h>

#include "../buffered.h"

void call_linked(void (*inside)(void));

static char **paths;

static void innermost(void)
{
	SPPERF_FUNCTION();
}

static void call_plugins(void)
{
	for (; *paths; paths++) {
		void *plugin = dlopen(*paths, RTLD_NOW);
		((void (*)(void (*)(void)))dlsym(plugin, "call_plugin"))(innermost);
		dlclose(plugin);
	}
}

int main(int argc, char **argv)
{
	paths = argv + 1;
	if (argc > 1 && strcmp(*paths, "--await") == 0) {
		paths++;
		await_signal(1);
	}
	if (getenv("BUFFERED"))
		await_buffer();
	SPPERF_SCOPE("host");
	call_linked(call_plugins);
	return 0;
}
