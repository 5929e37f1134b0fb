/*
 * Imports a Trace Event file by the rules of Perfetto's trace processor (src/trace_processor: the JSON importer, the
 * sorter, the slice tracker and the flow tracker), so that a test sees what Perfetto would draw.
 */
#pragma once

#include "base/array.h"
#include "tests/support/json.h"

struct imported_slice {
	int64_t pid;
	/* 0 for an async slice. */
	int64_t tid;
	const char *category;
	/* The names of the slice's ancestors and then its own, joined with ";". */
	const char *path;
	size_t depth;
	int64_t start_ns;
	int64_t end_ns;
};

struct imported_sample {
	int64_t pid;
	int64_t tid;
	int64_t time_ns;
	/* The function names from the root, joined with ";". */
	const char *path;
};

/* An arrow. Its ends are indexes in `slices`. */
struct imported_flow {
	size_t from;
	size_t to;
};

/* Its memory lasts until the program ends. */
struct imported_trace {
	ARRAY(struct imported_slice) slices;
	ARRAY(struct imported_sample) samples;
	ARRAY(struct imported_flow) flows;
};

/*
 * Fails the test if Perfetto would drop a slice, a flow event or a part of a profile, if an async slice would lie
 * outside its process, or if a process or a thread has two names. A `P` event without an id is ignored, as it is by
 * Perfetto.
 */
struct imported_trace perfetto_import(yajl_val trace);

/* The innermost slice of the category that covers the time on a thread's track or stack track, or NULL. */
const struct imported_slice *imported_slice_at(const struct imported_trace *trace, const char *category, int64_t tid,
                                               int64_t time_ns);
