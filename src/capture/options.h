/* What to record, and where it goes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"
#include "ingest/memory_plan.h"
#include "model/event.h"
#include "model/session.h"

enum unwind_method {
	UNWIND_DWARF,
	UNWIND_FRAME_POINTERS,
};

/* The lists are arrays (see arrlen). Everything must outlive the capture. */
struct capture_options {
	/* The targets are those of a cgroup, or all, or else the processes given to capture_attach(). */
	const char *cgroup_path;
	bool whole_machine;
	bool no_children;
	/* As `-e` takes them. With none it is cycles, or cpu-clock without a PMU. */
	ARRAY(const char *) events;
	uint64_t frequency_hz;
	/* An enum unwind_method. */
	unsigned unwind;
	/* Of each CPU's ring; 0 for the default. */
	uint64_t buffer_bytes;
	/* It is left running for days, so small rings matter more than the fastest bursts. */
	bool is_low_memory;
	struct memory_plan memory;
	ARRAY(const char *) debug_directories;
	bool off_cpu;
	bool allocations;
	/* The mean number of bytes between two sampled allocations. */
	uint64_t allocation_interval_bytes;
	ARRAY(const char *) span_functions;
	ARRAY(const char *) span_probes;
	bool runtime_spans;
	/* Programs and libraries to probe before a target loads them. */
	ARRAY(const char *) probe_files;
	/* What will be launched, ending in NULL; or NULL. */
	const char *const *command;
};

/*
 * Receives a recording as segments: the file header followed by any of them is a recording (recording/writer.h).
 * `write` and `end_segment` are called from one background thread. After an error from either, neither is called again.
 */
struct sink_output {
	void *context;
	/* The next bytes of the oldest segment that has not ended. */
	struct error *(*write)(void *context, const uint8_t *bytes, size_t size_bytes);
	/* Optional. That segment is whole, names included. */
	struct error *(*end_segment)(void *context, const struct session *session);
	/* Optional. Sees each event as it is added, from any thread, one at a time. It must be quick. */
	void (*observe)(void *context, const struct catalog *catalog, const struct event *event);
	/* A line for the user, from any thread. */
	void (*notify)(void *notify_context, const char *text);
	void *notify_context;
};
