/* Follows the counters and marks of a recording, and notes what each had in every listed instance of a span. */
#pragma once

#include "analysis/explain/slow_periods.h"
#include "base/map.h"

/* The most counters, and the most marks, that are followed. */
#define SERIES_LIMIT 256

/* What one counter or mark had in one instance. */
struct series_reading {
	/*
	 * For a counter: its value at the instance's end, or NAN if it had none. If the instance's thread set it during
	 * the instance, that value counts, whatever other threads set later. For a mark: how often it fell in the
	 * instance.
	 */
	double value;
	/* For a mark: how often it fell in the instance's head, which has the same length in all instances. */
	double in_head;
};

/* The counters or marks of one name in one process. */
struct instant_series {
	struct series_key {
		uint32_t pid;
		string_id name;
	} key;
	/* One for each slow instance of struct slow_periods, followed by one for each typical instance. */
	struct series_reading *readings;
	/* The counter's latest value, or the number of marks so far. */
	double value;
	/* For a mark: how many fell in slow periods, and the thread of the last of those. */
	double in_slow_periods;
	thread_id thread;
	/* For a counter: what each thread set last. */
	MAP(struct thread_value) by_thread;
	/* How many of the instances' edges the readings include. */
	size_t edges_passed;
};

struct instant_series_set {
	const struct slow_periods *periods;
	const struct catalog *catalog;
	MAP(struct instant_series) counters;
	MAP(struct instant_series) marks;
	/* There were more than SERIES_LIMIT of either. */
	bool is_truncated;
	/* In the order of their times. */
	ARRAY(struct instance_edge) edges;
};

/* No instance may be shorter than `head_ns` by much. `periods` must outlive the result. */
struct instant_series_set *instant_series_create(const struct catalog *catalog, const struct slow_periods *periods,
                                                 uint64_t head_ns);
void instant_series_free(struct instant_series_set *set);
DEFINE_CLEANUP(struct instant_series_set *, instant_series_free)

/* Add them in the order of their times, and call instant_series_finish() after the last. */
void instant_series_add_counter(struct instant_series_set *set, const struct instant *counter);
void instant_series_add_mark(struct instant_series_set *set, const struct instant *mark);
void instant_series_finish(struct instant_series_set *set);
