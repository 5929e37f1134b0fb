/*
 * Counts the slow instances that each cause hit. An excess is a mean over all slow instances, so it cannot tell a cause
 * that slowed each of them a little from one that slowed a few of them a lot. The number of hits can.
 *
 * A cause hit an instance if its weight there, less its mean weight in a typical instance, is a notable part of that
 * instance's own slowdown.
 */
#pragma once

#include "analysis/explain/contrast.h"
#include "base/array.h"

/* Less than this share of a slowdown is never notable: it makes neither a cause nor a hit. */
#define NOTABLE_SHARE 0.05

/* Counts the hits of one cause, or of one candidate for a cause. It covers one or more items of a category. */
struct hit_counter {
	/* The mean weight of the items in a typical instance, and their excess. */
	double typical_weight;
	double excess;
	/* Working space for hits_count(). */
	double weight_in_instance;
	/* Among the instances in `contrast.kept`. hits_among_all() extends the figure to all slow instances. */
	uint64_t hits;
	/* The instances that have nearly the mean excess or more, however small a part of their slowdown that is. */
	uint64_t minor_hits;
	/* The length of an instance that was hit is a lower bound. */
	bool is_lower_bound;
};

/* A counter with no hits, for items that have these sums in total. */
struct hit_counter hit_counter_of(const struct contrast *contrast, const struct contrast_sums *sums);

/*
 * Sets the `hits` of each counter, and returns how many of the kept instances were hit by any of them. For each item of
 * the category, `owners` has the index of its counter plus 1, or 0 if no counter covers it. `slowdown` is the mean
 * slowdown, which stands in for each instance's own when the weights are bytes or events.
 */
uint64_t hits_count(const struct contrast *contrast, unsigned category, double slowdown, const uint32_t *owners,
                    ARRAY(struct hit_counter) counters);

/* Estimates the hits among all slow instances from the hits among the kept ones. The result is never 0. */
uint64_t hits_among_all(const struct contrast *contrast, const struct hit_counter *counter);
