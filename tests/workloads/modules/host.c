/*
 * Calls through the library that it is linked to into each library on its command line, which it loads and unloads in
 * turn. With "--await" first, it does so at SIGUSR1. If BUFFERED is set, it first waits until it has a buffer.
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
