#include "analysis/diff/change.h"

#include <math.h>

/*
 * A change in weight is significant from this many standard deviations on. Hundreds of functions are compared at once,
 * so some would reach two or three by chance.
 */
#define WEIGHT_DEVIATIONS 3.5

struct change change_of_weights(struct noisy_weight old, struct noisy_weight new, double scale)
{
	/*
	 * Two estimates of the variance, of which the larger is used. The first pools both recordings, as if they had
	 * sampled the same rate. The second takes each recording's own variance.
	 */
	double variance = fmax((old.variance + new.variance) * scale, old.variance * scale * scale + new.variance);
	struct change change = { .old = old.weight * scale,
		                 .new = new.weight,
		                 .noise = WEIGHT_DEVIATIONS *sqrt(variance) };
	change.is_significant = fabs(change.new - change.old) > change.noise;
	return change;
}

double change_percent(const struct change *change)
{
	if (change->old > 0)
		return (change->new / change->old - 1) * 100;
	return change->new > 0 ? INFINITY : 0;
}
