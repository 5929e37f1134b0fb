/* Sums and groups the routes of a contrast (see routes.h). A list of routes is a list of their indexes. */
#pragma once

#include "analysis/explain/contrast.h"
#include "analysis/explain/explanation.h"

struct route_group {
	uint64_t key;
	ARRAY(uint32_t) routes;
	double weight;
};

void route_groups_add(MAP(struct route_group) *groups, uint64_t key, uint32_t route, double weight);
void route_groups_free(MAP(struct route_group) groups);

/* NULL if there is no group. */
const struct route_group *route_groups_heaviest(MAP(const struct route_group) groups);

/* Groups routes by the identity of their roots, with their excess as the weight. */
MAP(struct route_group) route_groups_by_root(const struct contrast *contrast, ARRAY(const uint32_t) routes);

struct contrast_sums route_sums(const struct contrast *contrast, uint32_t route);
double route_excess(const struct contrast *contrast, uint32_t route);

/* A route's weight in the slow instances. With `with_unsampled`, the waits that had no sample count too. */
double route_slow_weight(const struct contrast *contrast, uint32_t route, bool with_unsampled);

/* How many slow instances the routes hit together (see hits.h). */
uint64_t route_hits(const struct contrast *contrast, double slowdown, ARRAY(const uint32_t) routes);

/*
 * The index of the cause that covers an item of a category, or -1. A node of the call tree belongs to the nearest cause
 * at or above it.
 */
ptrdiff_t find_owner(const struct contrast *contrast, ARRAY(const struct cause) causes, uint32_t category,
                     uint32_t item);
