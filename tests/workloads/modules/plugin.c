/* A library with markers in its constructor, in its destructor and in one function. */
#include <spperf.h>

void mark_in_plugin(void);

void mark_in_plugin(void)
{
	SPPERF_SCOPE("plugin");
}

__attribute__((constructor)) static void load(void)
{
	SPPERF_MARK("loaded");
}

__attribute__((destructor)) static void unload(void)
{
	SPPERF_MARK("unloaded");
}
