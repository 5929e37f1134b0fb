/*
 * Percentiles in bounded memory. Values are kept, and percentiles exact, while a budget that several distributions
 * share lasts. After that they are counted in buckets, and percentiles are within DISTRIBUTION_ERROR of the truth.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

/* Where a budget starts, in values. */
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
	/* In place of `values`: for each power of two, NULL or the counts in its buckets. */
	uint64_t **octaves;
};

void distribution_add(struct distribution *distribution, uint64_t value, size_t *budget);
void distribution_deinit(struct distribution *distribution);

bool distribution_is_exact(const struct distribution *distribution);

/* The value with this rank, from 1 for the least. Ranks beyond either end give that end, and no values give 0. */
uint64_t distribution_at_rank(struct distribution *distribution, int64_t rank);

/* The least value that `percent` of all do not exceed. */
uint64_t distribution_percentile(struct distribution *distribution, double percent);

struct step {
	uint64_t value;
	uint64_t count;
};

/* An array of the distinct values, from the least. */
ARRAY(struct step) distribution_steps(struct distribution *distribution);
