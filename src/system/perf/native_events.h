/* A CPU's own events, by the names that libpfm4 has for them. */
#pragma once

#include <stdbool.h>

struct perf_event_attr;

/* Sets the type, the configuration and the excluded modes. False if this CPU has no such event. */
bool native_event_encode(const char *name, struct perf_event_attr *attributes);
