/*
 * Which part of each track a plan shows. It listens to the pairing, and tells the visitor of the spans.
 *
 * A wait is known only at its end, long after the windows that it crosses have closed for other threads. So each
 * thread passes through the windows at its own pace, when its next event comes.
 */
#pragma once

#include "query/pass.h"

/* A track's state. An index of VIEW_NONE lies above every open span. */
#define VIEW_NONE UINT32_MAX

struct view {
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
	uint64_t told_ns;
	/* Of an async track. */
	uint32_t active_workers;
	uint64_t idle_since_ns;
};

struct viewer {
	const struct plan *plan;
	const struct visitor *visitor;
	struct pairing *pairing;
	struct pass_totals totals;
	/* Counts the starts and ends of windows that all async tracks have passed. */
	size_t borders_passed;
};

void viewer_init(struct viewer *viewer, const struct plan *plan, const struct visitor *visitor);
void viewer_finish(struct viewer *viewer, uint64_t time_ns);

/* Call it before each event. */
void viewer_set_time(struct viewer *viewer, uint64_t time_ns);

/* What happens at the very border of a window belongs to the time before it if it ends there, and else to that after.
 */
enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
};

/* Takes a track through the windows up to this time, and says whether it is shown then. */
bool viewer_advance(struct viewer *viewer, struct track *track, uint64_t time_ns, enum side side);

static inline struct view *view_of(struct track *track)
{
	return (struct view *)track->state;
}

/* A slice of a thread, with the spans that are shown around it now. */
struct slice view_slice(struct track *thread);
