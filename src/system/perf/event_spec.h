/* The events that `-e` names: perf's generic ones, and the CPU's own through libpfm4. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "system/perf/perf_event.h"

struct event_spec {
	char name[64];
	/* Which event it is; nothing about sampling is set. */
	struct perf_event_attr attributes;
	/* Events between two samples, or 0 to sample at the recording's frequency. */
	uint64_t period;
};

/* "NAME" or "NAME/PERIOD". An unknown name is a usage error that lists what this machine has. */
struct error *event_spec_parse(const char *text, struct event_spec *spec);

/* Fails, with the reason and what the machine has instead, unless the event can be sampled here. */
struct error *event_spec_check(const struct event_spec *spec);

/* 0 if the cpu-clock timer can be sampled, which every kernel with perf events has; otherwise the errno. */
int event_spec_try_clock(void);

bool event_spec_is_hardware(const struct event_spec *spec);
bool event_spec_is_cycles(const struct event_spec *spec);

/* It counts nanoseconds. */
bool event_spec_is_clock(const struct event_spec *spec);

/* It happens only in the kernel, as a context switch does. */
bool event_spec_needs_kernel(const struct event_spec *spec);

/* The generic events' names, and NULL past the last. */
const char *generic_event_name(size_t index);

/* Those of them that can be sampled here, as a new string. */
char *describe_available_events(void);
