/*
 * Finds the roots that stand out among the routes of one cause.
 *
 * The routes are grouped by the identity of their root (see routes.h). For each group that has a notable excess, the
 * search builds a contrast in which the roots' stacks take the place of the waiting thread's, and lets causes_find()
 * examine it. So the rules that tell causes apart on one thread also tell roots apart on another.
 */
#pragma once

#include "analysis/explain/route_groups.h"

struct root {
	/* The root as causes_find() describes it. Its excess includes `cpu_wait_excess`. */
	struct cause cause;
	ARRAY(uint32_t) routes;
	/*
	 * For a root on the CPU: the routes on which its thread had lost the CPU in the middle of that same work, and
	 * their excess.
	 */
	ARRAY(uint32_t) cpu_wait_routes;
	double cpu_wait_excess;
};

/* `slowdown` is as for causes_find(). No route belongs to two roots. */
ARRAY(struct root) roots_find(const struct contrast *contrast, double slowdown, ARRAY(const uint32_t) routes);
void roots_free(ARRAY(struct root) roots);
