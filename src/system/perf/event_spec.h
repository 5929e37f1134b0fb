/* Parses and checks the perf events that `-e` names: perf's generic events, and CPU-specific ones through libpfm4. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "system/perf/perf_event.h"

/* The kernel does not run a sampling timer faster than this. */
#define SHORTEST_CLOCK_PERIOD_NS 10000

struct event_spec {
	char name[64];
	/* Identifies the event. None of the attributes for sampling are set. */
	struct perf_event_attr attributes;
	/* The average number of events for each sample, or 0 to sample at the recording's frequency. */
	uint64_t period;
};

/* Parses "NAME" or "NAME/PERIOD". An unknown name gives a usage error that lists the events of this machine. */
struct error *event_spec_parse(const char *text, struct event_spec *spec);

/*
 * Fails if this machine cannot sample the event. The error gives the reason, and if that helps, the available events.
 */
struct error *event_spec_check(const struct event_spec *spec);

/* Tries to open cpu-clock, which every kernel with perf events has. Returns 0 on success, and otherwise the errno. */
int event_spec_try_clock(void);

bool event_spec_is_hardware(const struct event_spec *spec);
bool event_spec_is_cycles(const struct event_spec *spec);

/* Whether the event is cpu-clock or task-clock, which count nanoseconds. */
bool event_spec_is_clock(const struct event_spec *spec);

/* Whether the event occurs only in kernel mode, as a context switch does. */
bool event_spec_needs_kernel(const struct event_spec *spec);

/* The name of the generic event at `index`, or NULL past the last one. */
const char *generic_event_name(size_t index);

/* Returns a new string that lists the generic events that this machine can sample. */
char *describe_available_events(void);
