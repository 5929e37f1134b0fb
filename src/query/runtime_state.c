#include "query/runtime_state.h"

#include <string.h>

#include "base/memory.h"
#include "query/function_language.h"

static const struct runtime_state STATES[] = {
	{ FRAME_GIL_WAIT, "gil", "The GIL", "waiting for the GIL", "held the GIL", true },
	{ FRAME_MONITOR_WAIT, "monitor", "Monitor", "waiting for a monitor", "held the monitor", true },
	{ FRAME_COLLECTION_PAUSE, "collection_pause", "Garbage collection pause", "paused for garbage collection", NULL,
	  true },
	{ FRAME_SAFEPOINT_PAUSE, "safepoint_pause", "Safepoint", "paused at a safepoint of the JVM", NULL, true },
	{ FRAME_COLLECTION, "collection", "Garbage collection", "collecting garbage", NULL, false },
};

const struct runtime_state *runtime_state_of_function(const struct catalog *catalog, function_id function)
{
	if (!function_language(catalog, function))
		return NULL;
	const char *name = catalog_string(catalog, catalog_function(catalog, function)->details.short_name);
	for (size_t i = 0; *name == '[' && i < COUNT_OF(STATES); i++) {
		if (strcmp(name, STATES[i].frame_name) == 0)
			return &STATES[i];
	}
	return NULL;
}

const struct runtime_state *runtime_state_of_stack(const struct catalog *catalog, stack_id stack)
{
	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		frame_id frame = catalog_location(catalog, catalog_stack(catalog, stack)->location)->frame;
		function_id function = catalog_frame(catalog, frame)->function;
		const struct runtime_state *state = runtime_state_of_function(catalog, function);
		if (state || (function_language(catalog, function) && *catalog_frame_name(catalog, frame) != '['))
			return state;
	}
	return NULL;
}
