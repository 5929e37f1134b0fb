#include "query/lower_bounds.h"

#include <math.h>

#include "base/memory.h"

/* A measured percentile is marked as a lower bound if its real value may be this many times as large. */
#define NOTABLE_RATIO 1.1

static int compare_bounds(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void lower_bounds_finish(ARRAY(uint64_t) *bounds, struct distribution *measured)
{
	uint64_t median_ns = distribution_percentile(measured, 50);
	for (ptrdiff_t i = arrlen(*bounds) - 1; i >= 0 && measured->count; i--) {
		if ((*bounds)[i] <= median_ns)
			arrdelswap(*bounds, i);
	}
	ARRAY_SORT(*bounds, compare_bounds);
}

struct known_length lower_bounds_percentile(ARRAY(const uint64_t) bounds, struct distribution *measured, double percent)
{
	int64_t measured_count = (int64_t)measured->count;
	int64_t rank = (int64_t)ceil((double)(measured_count + arrlen(bounds)) * percent / 100);

	/* Finds how many of the `rank` shortest instances are bounds. */
	int64_t taken = MAX(rank - measured_count, 0);
	for (int64_t most = MIN(rank, arrlen(bounds)); taken < most;) {
		int64_t middle = taken + (most - taken) / 2;
		if (bounds[middle] < distribution_at_rank(measured, rank - middle))
			taken = middle + 1;
		else
			most = middle;
	}
	uint64_t measured_ns = rank > taken ? distribution_at_rank(measured, rank - taken) : 0;
	if (taken && bounds[taken - 1] >= measured_ns)
		return (struct known_length){ bounds[taken - 1], true };
	/* The instances of the shorter bounds may really lie above the percentile, which would raise it. */
	bool may_be_higher = percent < 100 && (rank > measured_count || (double)distribution_at_rank(measured, rank) >
	                                                                        NOTABLE_RATIO * (double)measured_ns);
	return (struct known_length){ measured_ns, taken && may_be_higher };
}
