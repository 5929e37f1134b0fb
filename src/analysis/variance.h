/* Estimates how much a sum of weights would vary by chance from one recording to the next. */
#pragma once

#include <math.h>

#include "base/clock.h"
#include "query/wait.h"

/* A measured wait is given the noise that it would have if it had been sampled at this interval. */
#define VARIANCE_WAIT_INTERVAL_NS NS_PER_MS

/* The default of --alloc-interval, which stands in for the real value in recordings that do not store it. */
#define VARIANCE_ALLOCATION_INTERVAL_BYTES (32 << 10)

/*
 * The slice's part of the variance of a sum. Samples arrive at random, so each adds its squared weight. A long wait or
 * a large allocation is always recorded, and counts as the samples that would fit into it. Counting it as one sample
 * would make any change in it look like chance, and counting it as exact would make every change look significant.
 */
static inline double slice_run_variance(const struct profile_slice *slice, const struct session *session)
{
	double weight = (double)slice->weight;
	if (slice_is_exact(slice))
		return weight * fmin(weight, VARIANCE_WAIT_INTERVAL_NS);
	if (slice->event->kind == EVENT_ALLOCATE)
		return weight *
		       fmin(weight, (double)(session->allocation_interval_bytes ?: VARIANCE_ALLOCATION_INTERVAL_BYTES));
	return weight * weight;
}
