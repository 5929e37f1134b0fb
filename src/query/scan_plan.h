/* PLAN */
#pragma once

#include "base/array.h"
#include "query/live.h"
#include "query/pairing.h"
#include "query/profile.h"
#include "query/selection.h"

struct scan_plan {
	struct recording *recording;
	struct profile profile;
	/* By thread id. */
	const bool *threads;
	/* For async spans, which have no one thread. 0 is any. */
	uint32_t pid;
	bool selects_threads;
	/* In order and apart, and at least one. */
	const struct window *windows;
	size_t window_count;
	/* 0, or the name of the spans to stay inside. */
	string_id span;
	/* NULL for all of that name, or an array with a bit for each serial. */
	ARRAY(const uint64_t) picked;
	/* For the live profile. */
	struct live_set *live;
	/* For the wall profile inside spans: what sampled time is multiplied by. With 0, `unsampled` fills its place.
	 */
	double sampled_time_scale;
	string_id frame_name;
	stack_id idle_stack;
	stack_id unsampled_stack;
};

struct scan_totals {
	/* The time that threads spent inside the plan's spans, and how much of it exact waits and samples stand for. */
	uint64_t inside_ns;
	uint64_t exact_ns;
	uint64_t sampled_ns;
	uint64_t spans_shown;
	struct span_anomaly endings[ENDING_END];
	struct pairing_drops drops;
};
