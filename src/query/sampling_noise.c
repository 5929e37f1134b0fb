#include "query/sampling_noise.h"

#include "query/wait.h"

/* The default of --alloc-interval, which is assumed for a recording that does not store the interval. */
#define ASSUMED_ALLOCATION_INTERVAL_BYTES (32 << 10)

/*
 * The probability with which the recorder kept the slice's event. Where it is not known, 0 gives the largest variance
 * that the weight can have.
 */
static double probability_of(const struct profile_slice *slice, const struct session *session, enum measure measure)
{
	const struct event *event = slice->event;
	if (!event || !event->weight)
		return event && event->kind == EVENT_SAMPLE ? 0 : 1;
	if (event->kind == EVENT_WAIT)
		return wait_is_exact(event) ? 1 : (double)event->duration_ns / (double)event->weight;
	/* A block that is smaller than the interval gets the interval as its weight, and its own size is not stored. */
	if (event->kind == EVENT_ALLOCATE)
		return event->weight > (session->allocation_interval_bytes ?: ASSUMED_ALLOCATION_INTERVAL_BYTES) ||
		       event->weight == 1;
	/* A sample of a perf event stands for `weight` occurrences, of which it is one. Time has no occurrences. */
	return measure == MEASURE_EVENTS ? 1 / (double)event->weight : 0;
}

/* This is the Horvitz-Thompson estimator for events that are each kept with their own probability. */
double slice_variance(const struct profile_slice *slice, const struct session *session, enum measure measure)
{
	double weight = (double)slice->weight;
	return weight * weight * (1 - probability_of(slice, session, measure));
}
