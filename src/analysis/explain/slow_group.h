/* Decides from the lengths of a span's instances which of them are slow. */
#pragma once

#include "query/distribution.h"

/* The instances from one length up. */
struct length_group {
	/* The length of the shortest of them, or UINT64_MAX if there are none. */
	uint64_t shortest_ns;
	uint64_t count;
	/* The total time by which they exceed the median. */
	double cost_ns;
};

struct slow_groups {
	/* All instances that are much longer than the median. */
	struct length_group tail;
	/* Those to explain: the part of the tail that lies far apart from its rest, or else the whole tail. */
	struct length_group slow;
};

/* `lengths` is from distribution_value_counts(). A `median_ns` of 0 means that all instances are in the tail. */
struct slow_groups slow_groups_find(ARRAY(const struct value_count) lengths, uint64_t median_ns,
                                    uint64_t lower_quartile_ns);

/* The instances that are at least `threshold_ns` long. */
struct length_group length_group_from(ARRAY(const struct value_count) lengths, uint64_t threshold_ns,
                                      uint64_t median_ns);
