/*
 * The first step of explain (see explain.h): chooses the span to explain, and decides from the lengths of its instances
 * which are slow and which are typical.
 */
#pragma once

#include "query/query.h"

/* With fewer instances than this, slow ones cannot be told from typical ones. */
#define OUTLIERS_MINIMUM_COUNT 4

struct outliers {
	/* The name of the span, borrowed from the catalog. */
	const char *span;
	/* How many instances both began and ended in the selection. */
	uint64_t count;
	uint64_t median_ns;
	uint64_t max_ns;
	/* An instance is typical if its length is between the quartiles. */
	uint64_t lower_quartile_ns;
	uint64_t upper_quartile_ns;
	/* An instance is slow if it is at least this long. UINT64_MAX if no instance is slow. */
	uint64_t threshold_ns;
};

/*
 * Examines the span that the query selects. If it selects none, this chooses the span whose slow instances exceed its
 * median by the most time in total. A less deeply nested span is preferred if its own total is nearly as large. An
 * instance inside another of the same name is not counted. With PICK_P95 or PICK_P99, that percentile is the threshold.
 *
 * Fails if the query selects no span and there is none to choose.
 */
struct error *outliers_find(struct query *query, enum pick pick, struct outliers *out);
