/*
 * Which part of each track a plan shows. It listens to the pairing, and tells the visitor of the spans.
 *
 * A wait is known only at its end, long after the windows that it crosses have closed for other threads. So each
 * thread passes through the windows at its own pace, when its next event comes.
 */
#pragma once

#include "query/scan_plan.h"
#include "query/visitor.h"

/* A track's state. An index of VIEW_NONE lies above every open span. */
#define NO_SPAN_INDEX UINT32_MAX

struct track_visibility {
	bool excluded;
	/* The first window that is not over, and whether it has begun. */
	size_t window;
	bool in_window;
	/* Indexes into the open spans: the outermost selected one, and the first begun for a selected async span. */
	uint32_t selected_from;
	uint32_t working_from;
	/* The outermost one that is shown. It is the number of open spans when the track is shown with none. */
	uint32_t shown_from;
	uint64_t shown_since_ns;
	/* The exact waits since then. */
	uint64_t exact_ns;
	/* The last time that the visitor was told of. */
	uint64_t reported_until_ns;
	/* Of an async track. */
	uint32_t active_workers;
	uint64_t idle_since_ns;
};

struct span_filter {
	const struct scan_plan *plan;
	const struct visitor *visitor;
	const struct catalog *catalog;
	struct pairing *pairing;
	/* Indexed by thread id. An entry is NULL until the first event of its thread. */
	struct track **threads;
	uint32_t thread_count;
	struct scan_totals totals;
	/* Counts the starts and ends of windows that all async tracks have passed. */
	size_t boundaries_passed;
};

void span_filter_init(struct span_filter *filter, const struct scan_plan *plan, const struct visitor *visitor);
void span_filter_finish(struct span_filter *filter, uint64_t time_ns);

/* The thread's track, which is created on first use. */
struct track *span_filter_thread(struct span_filter *filter, thread_id thread);

/* Gives an event of that thread to the pairer. Events must come in time order. */
void span_filter_add(struct span_filter *filter, struct track *thread, const struct event *event);

/* Call it before each event. */
void span_filter_set_time(struct span_filter *filter, uint64_t time_ns);

/* What happens at the very border of a window belongs to the time before it if it ends there, and else to that after.
 */
enum boundary_side {
	BEFORE_BOUNDARY,
	AFTER_BOUNDARY,
};

/* Takes a track through the windows up to this time, and says whether it is shown then. */
bool span_filter_advance(struct span_filter *filter, struct track *track, uint64_t time_ns, enum boundary_side side);

static inline struct track_visibility *visibility_of(struct track *track)
{
	return (struct track_visibility *)track->state;
}

/* A slice of a thread, with the spans that are shown around it now. */
struct slice slice_for_thread(struct track *thread);
