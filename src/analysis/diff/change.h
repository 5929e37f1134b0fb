/* A figure's change from an old recording to a new one, and the test of whether it is larger than sampling noise. */
#pragma once

#include <stdbool.h>

/* A change in weight matters from this share of the whole profile on, and a span from this share of the largest span.
 */
#define MATERIAL_SHARE 0.01

/* A sum of weights, and its variance (analysis/variance.h). */
struct noisy_weight {
	double weight;
	double variance;
};

struct change {
	/* An old weight has been multiplied by the comparison's scale. An old span length has not. */
	double old;
	double new;
	/* For a weight: the largest difference that counts as sampling noise. */
	double noise;
	/* The difference is larger than sampling noise. */
	bool is_significant;
};

/* Compares two weights, after multiplying the old one by `scale`. */
struct change change_of_weights(struct noisy_weight old, struct noisy_weight new, double scale);

/* The growth from old to new in percent. INFINITY if only the old value is 0. */
double change_percent(const struct change *change);
