/*
 * All that a speedscope export shows, gathered from a query. Unless everything is wanted, it is kept to what
 * speedscope opens in a few seconds: whenever a kind of content outgrows its budget, its resolution is made coarser.
 * So memory is bounded too, however long the recording is.
 */
#pragma once

#include "base/array.h"
#include "export/lanes.h"
#include "export/speedscope/edges.h"
#include "export/speedscope/sample_list.h"

/* A thread, or a lane of async spans, which has only edges. */
struct track {
	/* It has no profiles of its own. */
	bool hidden;
	bool has_waits;
	bool works_for_async;
	struct edges edges;
	/* The selected profile, and the CPU samples and waits for the timeline. */
	struct strip profile;
	struct strip timeline;
	uint64_t last_edge_ns;
};

enum content {
	CONTENT_SPANS,
	CONTENT_PROFILE,
	CONTENT_TIMELINE,
	CONTENT_END
};

struct budget {
	uint64_t limit;
	uint64_t spent;
	/* 0 while nothing has been merged. */
	uint64_t resolution_ns;
};

struct tracks {
	struct query *query;
	struct catalog *catalog;
	/* Finished. Its weights are those of the profile, over all threads. */
	struct call_tree *tree;
	/* An array: first by thread id, and from `thread_count` on by lane id. */
	ARRAY(struct track) all;
	uint32_t thread_count;
	struct lanes *lanes;
	size_t lane_limit;
	uint64_t hidden_async_spans;
	struct budget budgets[CONTENT_END];
};

/* Says in the query's notices what it merged or left out. Call tracks_deinit() even after an error. */
struct error *tracks_gather(struct tracks *tracks, struct query *query, bool full);
void tracks_deinit(struct tracks *tracks);

/* Without spans or waits, a timeline would only repeat the thread's samples. */
bool track_has_timeline(const struct track *track);
