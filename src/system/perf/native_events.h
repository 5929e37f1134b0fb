/* Looks up CPU-specific perf events by their libpfm4 names. */
#pragma once

#include <stdbool.h>

struct perf_event_attr;

/* Sets the type, config and excluded modes in `attributes`. Returns false if this CPU has no event of that name. */
bool native_event_encode(const char *name, struct perf_event_attr *attributes);
