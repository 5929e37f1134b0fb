#include "analysis/explain/chance.h"

#include <math.h>

/* This is the Chernoff bound for the binomial distribution. It is exact if every trial succeeds. */
double chance_of_successes(double successes, double trials, double probability)
{
	if (successes <= trials * probability)
		return 1;
	double share = fmin(successes / trials, 1);
	double divergence = share * log(share / probability);
	if (share < 1)
		divergence += (1 - share) * log((1 - share) / (1 - probability));
	return exp(-trials * divergence);
}

static int compare_chances(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/* Tests the best trial, the best two and so on, and pays for taking the best of these tests with their number. */
double chance_of_best_trials(ARRAY(double) chances, double trials)
{
	ARRAY_SORT(chances, compare_chances);
	double best = 1, count = (double)arrlenu(chances);
	for (size_t i = 0; i < arrlenu(chances); i++)
		best = fmin(best, count * chance_of_successes((double)i + 1, fmax(trials, count), chances[i]));
	return best;
}
