/*
 * The last step of a scan: hands the selected slices of time to the visitor, as the plan's profile weighs them, and
 * adds them to the totals. For the critical-path profile, it replaces each wait by the pieces of its path.
 */
#pragma once

#include "query/critical_path/joined_stacks.h"
#include "query/scan_plan.h"
#include "query/visitor.h"

struct delivery {
	const struct scan_plan *plan;
	const struct visitor *visitor;
	struct scan_totals *totals;
	/* NULL unless the visitor takes the slices of the critical-path profile. */
	struct joined_stacks *joined_stacks;
};

struct delivery delivery_of(const struct scan_plan *plan, const struct visitor *visitor, struct scan_totals *totals);
void delivery_deinit(struct delivery *delivery);

/* How much deliver_time() needs of the paths of waits. */
enum path_extent delivery_path_extent(const struct delivery *delivery);

/* Whether deliver_time() has a use for the path of time in which no thread worked for an async span. */
bool delivery_needs_queue_paths(const struct delivery *delivery);

/* Gives the visitor a slice of its profile, unless the slice has no weight. */
void deliver_slice(const struct delivery *delivery, const struct profile_slice *slice);

/*
 * Takes a CPU sample, a part of a wait, or time in which no thread worked for an async span, which is a slice without
 * an event. `context` is a struct delivery, and `path` may be NULL.
 */
void deliver_time(void *context, struct profile_slice *slice, const struct critical_path *path);
