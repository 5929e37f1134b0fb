/* Bounds on the probability that a coincidence between slow instances and something else is due to chance. */
#pragma once

#include "base/array.h"

/* A coincidence is reported if its chance, multiplied by the number of things that were tried, is at most this. */
#define SIGNIFICANT_CHANCE 0.005

/* An upper bound on the probability of at least `successes` in `trials` independent trials. */
double chance_of_successes(double successes, double trials, double probability);

/*
 * Each of `chances` is the probability that one trial comes out as well as it did. The rest of the `trials` failed.
 * Returns an upper bound on the probability of so good a result. It sorts `chances`.
 */
double chance_of_best_trials(ARRAY(double) chances, double trials);
