/*
 * Computes percentiles in bounded memory. Several distributions share a budget of values. While the budget lasts, every
 * value is kept and percentiles are exact. After that, a distribution that keeps growing switches to a histogram, and
 * its percentiles have a relative error of at most DISTRIBUTION_ERROR.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

/* The initial budget, as a number of values. */
#define DISTRIBUTION_BUDGET 2000000

#define DISTRIBUTION_ERROR 0.002

/* Starts as all zeros. */
struct distribution {
	uint64_t count;
	uint64_t minimum;
	uint64_t maximum;
	double sum;
	ARRAY(uint64_t) values;
	bool sorted;
	/*
	 * The histogram that replaces `values`, or NULL. For each power of two, it holds NULL or the counts of its
	 * buckets.
	 */
	uint64_t **octaves;
};

/* Decrements `*budget` if the value is kept. */
void distribution_add(struct distribution *distribution, uint64_t value, size_t *budget);
void distribution_deinit(struct distribution *distribution);

bool distribution_is_exact(const struct distribution *distribution);

/*
 * The value with this rank, where the smallest has rank 1. A rank out of range gives the minimum or the maximum, and an
 * empty distribution gives 0.
 */
uint64_t distribution_at_rank(struct distribution *distribution, int64_t rank);

/* The smallest value such that `percent` percent of all values are no greater. */
uint64_t distribution_percentile(struct distribution *distribution, double percent);

struct value_count {
	uint64_t value;
	uint64_t count;
};

/* Returns the distinct values (or buckets) with their counts, smallest first. The caller frees the array. */
ARRAY(struct value_count) distribution_value_counts(struct distribution *distribution);
