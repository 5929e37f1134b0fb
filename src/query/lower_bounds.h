/*
 * Percentiles of a span's lengths when some instances have only a lower bound (see span_is_lower_bound()).
 *
 * A bound above the median of the measured lengths counts as an instance of that length. A smaller bound says nothing
 * about its instance, which may have only just begun, and would pull the percentiles down. It is left out.
 */
#pragma once

#include "query/distribution.h"

struct known_length {
	uint64_t ns;
	/* The real figure may be larger, because of instances of which only a part was seen. */
	bool is_lower_bound;
};

/* Call this after the last instance. It removes the bounds that do not count, and sorts the rest in rising order. */
void lower_bounds_finish(ARRAY(uint64_t) *bounds, struct distribution *measured);

/* Like distribution_percentile(), over the measured lengths and the finished bounds. 100 gives the maximum. */
struct known_length lower_bounds_percentile(ARRAY(const uint64_t) bounds, struct distribution *measured,
                                            double percent);
