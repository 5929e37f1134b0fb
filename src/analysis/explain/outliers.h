/* Which instances of a span are slow, and which span has the slow instances that matter most. */
#pragma once

#include "query/query.h"

/* With fewer instances than this, none is typical. */
#define OUTLIERS_MINIMUM_COUNT 4

struct outliers {
	const char *span;
	uint64_t count;
	uint64_t median_ns;
	uint64_t max_ns;
	/* Typical instances are those between the quartiles. */
	uint64_t lower_quartile_ns;
	uint64_t upper_quartile_ns;
	/* Slow instances are at least this long. UINT64_MAX if there are none. */
	uint64_t threshold_ns;
};

/*
 * Of the span that the query selects, or else of the one whose tail costs most. An instance inside another of its
 * name does not count. With PICK_P95 or PICK_P99, that percentile is the threshold.
 */
struct error *outliers_find(struct query *query, enum pick pick, struct outliers *out);
