#include "query/distribution.h"

#include <math.h>

#include "base/array.h"

/*
 * Each power of two (an octave) is divided into 256 buckets, so a bucket's width is at most 1/256 of its values. A
 * bucket's values are all reported as its midpoint. Octave 0 has one bucket for each value below 256.
 */
#define BUCKET_BITS 8
#define BUCKETS (1 << BUCKET_BITS)
#define OCTAVES (64 - BUCKET_BITS + 1)

/*
 * A distribution keeps this many values even with no budget left, because they take less memory than their buckets
 * would.
 */
#define ALWAYS_EXACT 1024

static void count_in_bucket(struct distribution *distribution, uint64_t value)
{
	int octave = value < BUCKETS ? 0 : 64 - __builtin_clzll(value) - BUCKET_BITS;
	uint64_t bucket = octave ? (value >> (octave - 1)) - BUCKETS : value;
	if (!distribution->octaves[octave])
		distribution->octaves[octave] = NEW_ARRAY(uint64_t, BUCKETS);
	distribution->octaves[octave][bucket]++;
}

static uint64_t bucket_value(const struct distribution *distribution, int octave, uint64_t bucket)
{
	uint64_t middle = octave ? ((bucket + BUCKETS) << (octave - 1)) + (UINT64_C(1) << (octave - 1)) / 2 : bucket;
	return MIN(MAX(middle, distribution->minimum), distribution->maximum);
}

void distribution_add(struct distribution *distribution, uint64_t value, size_t *budget)
{
	distribution->minimum = distribution->count ? MIN(distribution->minimum, value) : value;
	distribution->maximum = MAX(distribution->maximum, value);
	distribution->count++;
	distribution->sum += (double)value;

	if (!distribution->octaves && (*budget || distribution->count <= ALWAYS_EXACT)) {
		*budget -= *budget > 0;
		arrput(distribution->values, value);
		distribution->sorted = false;
		return;
	}
	if (!distribution->octaves) {
		distribution->octaves = NEW_ARRAY(uint64_t *, OCTAVES);
		FOR_EACH(kept, distribution->values)
			count_in_bucket(distribution, *kept);
		arrfree(distribution->values);
	}
	count_in_bucket(distribution, value);
}

void distribution_deinit(struct distribution *distribution)
{
	for (int octave = 0; distribution->octaves && octave < OCTAVES; octave++)
		free(distribution->octaves[octave]);
	free(distribution->octaves);
	arrfree(distribution->values);
}

bool distribution_is_exact(const struct distribution *distribution)
{
	return !distribution->octaves;
}

static int compare_values(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static ARRAY(const uint64_t) sorted_values(struct distribution *distribution)
{
	if (!distribution->sorted)
		ARRAY_SORT(distribution->values, compare_values);
	distribution->sorted = true;
	return distribution->values;
}

uint64_t distribution_at_rank(struct distribution *distribution, int64_t rank)
{
	if (rank <= 1)
		return distribution->minimum;
	if ((uint64_t)rank >= distribution->count)
		return distribution->maximum;
	if (!distribution->octaves)
		return sorted_values(distribution)[rank - 1];

	for (int octave = 0; octave < OCTAVES; octave++) {
		for (uint64_t bucket = 0; distribution->octaves[octave] && bucket < BUCKETS; bucket++) {
			rank -= (int64_t)distribution->octaves[octave][bucket];
			if (rank <= 0)
				return bucket_value(distribution, octave, bucket);
		}
	}
	return distribution->maximum;
}

uint64_t distribution_percentile(struct distribution *distribution, double percent)
{
	return distribution_at_rank(distribution, (int64_t)ceil((double)distribution->count * percent / 100));
}

static void add_value_count(ARRAY(struct value_count) *value_counts, struct value_count added)
{
	if (arrlen(*value_counts) && arrlast(*value_counts).value == added.value)
		arrlast(*value_counts).count += added.count;
	else if (added.count)
		arrput(*value_counts, added);
}

ARRAY(struct value_count) distribution_value_counts(struct distribution *distribution)
{
	ARRAY(struct value_count) value_counts = NULL;
	ARRAY(const uint64_t) values = sorted_values(distribution);
	FOR_EACH(value, values)
		add_value_count(&value_counts, (struct value_count){ *value, 1 });
	for (int octave = 0; distribution->octaves && octave < OCTAVES; octave++) {
		const uint64_t *counts = distribution->octaves[octave];
		for (uint64_t bucket = 0; counts && bucket < BUCKETS; bucket++)
			add_value_count(&value_counts, (struct value_count){ bucket_value(distribution, octave, bucket),
			                                                     counts[bucket] });
	}
	return value_counts;
}
