/*
 * The library libmarked.so, which marker_hazards.c and reloader.c load and unload. Its function marks the span
 * "plugin", its constructor sets the mark "loaded", and its destructor sets the mark "unloaded".
 */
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
