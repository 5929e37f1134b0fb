/*
 * Places async spans on tracks that are named after their outermost span. Each goes to the first lane of its track
 * that is free; since spans come in the order of their beginnings, that needs the fewest lanes possible.
 */
#pragma once

#include "query/query.h"

struct lane {
	string_id name;
	uint32_t pid;
	/* Within its track, from 0. */
	uint32_t number;
};

struct lanes;

struct lanes *lanes_create(void);
void lanes_free(struct lanes *lanes);

/*
 * Call these at the begin and at the end of every async span. Each returns its lane's id, which counts from 0 and is
 * kept in the span's `note`. Spans share a track only if they are given the same `pid`.
 */
uint32_t lanes_enter(struct lanes *lanes, struct span *span, uint32_t pid);
uint32_t lanes_leave(struct lanes *lanes, const struct span *span);

struct lane lanes_at(const struct lanes *lanes, uint32_t id);
