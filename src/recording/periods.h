/*
 * Finds the unbroken periods of time that a recording covers. One file is one period. Merged files are several, if they
 * come from different runs of the recorder, or if time is missing between them.
 */
#pragma once

#include "base/array.h"
#include "model/catalog.h"

struct recording;

struct period_thread {
	thread_id thread;
	/* The thread already existed when the period began. */
	bool is_older;
};

struct recorded_period {
	/* On the recording's time axis. The period's events lie from `start_ns` to `end_ns`, both included. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* No chunk of events is missing after this time. It equals `start_ns` unless the file is damaged. */
	uint64_t intact_since_ns;
	/* A thread may be listed more than once. */
	ARRAY(struct period_thread) threads;
};

/* Returns the periods, sorted by their end times. The periods of runs that took place at the same time overlap. */
ARRAY(struct recorded_period) recorded_periods_find(const struct recording *recording);
void recorded_periods_free(ARRAY(struct recorded_period) periods);
