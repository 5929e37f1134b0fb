/*
 * A set of perf events, one on each online CPU, that cover all processes. When a CPU goes offline, its event stops
 * permanently and the kernel does not report that. The owner must therefore call cpu_events_refresh() periodically.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "system/perf/perf_event.h"

struct cpu_event {
	uint32_t cpu;
	int fd;
	/* Free for the callbacks to use. */
	void *attachment;
	/* The event's total enabled time at the last refresh. */
	uint64_t enabled_ns;
};

/* The owner sets the first four members, and leaves the others zero. */
struct cpu_events {
	struct perf_event_attr attributes;
	void *context;
	/* Called for each newly opened event, before the event is enabled. */
	struct error *(*opened)(void *context, struct cpu_event *event);
	/* Called before an event is closed. Calls for different events may run concurrently on several threads. */
	void (*closing)(void *context, struct cpu_event *event);
	ARRAY(struct cpu_event) events;
	/* The CPUs that have no event because their PMU does not support it. */
	ARRAY(uint32_t) unsupported_cpus;
};

/*
 * Closes the events that have stopped, and opens an event on each online CPU that has none. After a failure on one CPU,
 * the others are still tried, and the first error is returned. It is also an error if no CPU supports the event.
 */
struct error *cpu_events_refresh(struct cpu_events *set);

void cpu_events_close(struct cpu_events *set);
