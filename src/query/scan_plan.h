/*
 * The input and the result of a scan (query/scan.h). A plan is a selection whose names have been resolved to ids and
 * times.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "query/edge_spans.h"
#include "query/goroutines/goroutines.h"
#include "query/live.h"
#include "query/pairing.h"
#include "query/profile.h"
#include "query/resolve.h"
#include "query/selection.h"

/* When the last piece of a span begins. The key is the span's serial number. */
struct last_piece {
	uint64_t key;
	uint64_t value;
};

struct scan_plan {
	struct recording *recording;
	struct profile profile;
	/* Whether each thread is selected, indexed by thread id. */
	const bool *threads;
	/* The selected process, or 0 for all. Async spans have no single thread, so they are selected by process. */
	uint32_t pid;
	/* Whether --thread was given. */
	bool selects_threads;
	/* The selected times. The windows are sorted and do not overlap. */
	const struct window *windows;
	size_t window_count;
	/*
	 * The spans that leave one window and come back in another, so that their earlier pieces get SPAN_CONTINUES. If
	 * it is NULL, each such piece looks like an instance of its own.
	 */
	MAP(struct last_piece) last_pieces;
	/* If not NULL, only what happened inside the spans with these names is selected. */
	const struct span_names *spans;
	const struct edge_spans *edges;
	/* NULL if no goroutine is treated as a thread. */
	const struct goroutines *goroutines;
	/*
	 * The instances of `spans` that are selected, as a bit set indexed by serial number. NULL selects all
	 * instances.
	 */
	ARRAY(const uint64_t) picked;
	/* The allocations that the live profile counts. NULL for other profiles. */
	struct live_set *live;
	/* For a profile of bytes: the result of trim_allocation_stacks(). Otherwise NULL. */
	stack_id *allocation_stacks;
	/*
	 * The factor by which sampled time is multiplied, so that the wall profile adds up to the selected spans. It is
	 * 1 for other profiles. With 0, the time that measured waits do not cover goes to `unsampled_stack` instead.
	 */
	double sampled_time_scale;
	/* The id of FRAME_SPAN_NAME. */
	string_id frame_name;
	/*
	 * For the wall profile: the stacks for an async span that no thread works for, and for time that has no
	 * samples.
	 */
	stack_id idle_stack;
	stack_id unsampled_stack;
};

struct scan_totals {
	/*
	 * The time inside the selected spans, and how much time measured waits and samples account
	 * for there.
	 */
	uint64_t inside_ns;
	uint64_t exact_ns;
	uint64_t sampled_ns;
	uint64_t spans_shown;
	/* The time in waits whose critical path was cut short by a limit. */
	uint64_t unfollowed_ns;
	/*
	 * On any thread, a named end had no begin or a span was abandoned late, so edge_spans_survey() may find edges.
	 */
	bool needs_survey;
	/* The selected spans, counted by why they ended. Requests and calls from sockets are counted apart. */
	struct span_anomaly endings[ENDING_END];
	struct span_anomaly request_endings[ENDING_END];
	/* The time that threads waited while they worked for a request, in waits that outlasted that work. */
	uint64_t late_wait_ns;
	/* The time in the waits of goroutines that were inferred, and so have no stack. */
	uint64_t inferred_wait_ns;
	/* The same for processes whose scheduler was probed. There, only a wait without a recorded end is inferred. */
	uint64_t unended_wait_ns;
	struct pairing_drops drops;
};
