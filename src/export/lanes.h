/*
 * Assigns async spans to lanes, which are rows of a timeline in which outermost spans do not overlap. Outermost spans
 * with the same name share a group of lanes, and a nested span uses its parent's lane. Each outermost span takes the
 * first free lane of its group. Spans arrive in the order of their start times, so this uses the fewest lanes possible.
 */
#pragma once

#include "query/query.h"

struct async_lane {
	/* The name and the pid identify the lane's group. */
	string_id name;
	uint32_t pid;
	/* The lane's position in its group, counted from 0. */
	uint32_t number;
};

struct lanes;

struct lanes *lanes_create(void);
void lanes_free(struct lanes *lanes);

/*
 * Call lanes_enter() at the begin of every async span, and lanes_leave() at its end. Both return the id of the span's
 * lane. Ids count from 0 across all groups, and are stored in the span's `note`. Spans share a group only if they are
 * given the same `pid`.
 */
uint32_t lanes_enter(struct lanes *lanes, struct span *span, uint32_t pid);
uint32_t lanes_leave(struct lanes *lanes, const struct span *span);

struct async_lane lanes_at(const struct lanes *lanes, uint32_t id);
