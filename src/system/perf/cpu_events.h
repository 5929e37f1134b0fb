/*
 * One perf event on each CPU, for every process. An event dies for good, and in silence, when its CPU goes offline, so
 * the set is checked now and then.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "system/perf/perf_event.h"

struct cpu_event {
	uint32_t cpu;
	int fd;
	/* For the owner. */
	void *attachment;
	uint64_t enabled_ns;
};

struct cpu_events {
	struct perf_event_attr attributes;
	void *context;
	/* Called for each new event, which is enabled afterwards. */
	struct error *(*opened)(void *context, struct cpu_event *event);
	/* Called before an event that was opened is closed, perhaps for several at once on different threads. */
	void (*closing)(void *context, struct cpu_event *event);
	/* Arrays. */
	ARRAY(struct cpu_event) events;
	/* The CPUs whose PMU lacks the event. They are left out. */
	ARRAY(uint32_t) unsupported_cpus;
};

/*
 * Opens an event on each online CPU that has no live one, and fails if no CPU supports it. A CPU that fails does not
 * keep the others from being tried. The first four fields are the caller's to fill.
 */
struct error *cpu_events_refresh(struct cpu_events *set);

void cpu_events_close(struct cpu_events *set);
