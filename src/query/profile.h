/*
 * Profiles. A profile says what the weight of a stack measures, such as CPU time or allocated bytes, and in which unit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/units.h"
#include "model/session.h"

enum profile_kind {
	PROFILE_CPU,
	PROFILE_WALL,
	PROFILE_OFF_CPU,
	PROFILE_LOCK,
	PROFILE_ALLOC,
	PROFILE_LIVE,
	/* Wall time, with each wait replaced by what the awaited thread did meanwhile (query/critical_path/). */
	PROFILE_CRITICAL_PATH,
	/* The occurrences of one perf event, such as page faults. */
	PROFILE_EVENT,
};

/* What the weight of a slice (query/visitor.h) counts. */
enum measure {
	MEASURE_NANOSECONDS,
	MEASURE_BYTES,
	MEASURE_EVENTS,
	MEASURE_END
};

/* The names "nanoseconds", "bytes" and "events", indexed by `enum measure`. */
extern const char *const measure_names[MEASURE_END];

/* Formats a weight as a duration, a size or a count. Large counts are shortened, as in "1.25 G". */
struct quantity format_amount(enum measure measure, double weight);

struct profile {
	enum profile_kind kind;
	/* The name that --profile takes. */
	const char *name;
	enum measure measure;
	/* What folded stacks and reports count: "samples", "nanoseconds", "bytes" or "events". */
	const char *unit;
	/* The weight of one `unit`: the nominal sampling interval for `cpu`, and otherwise 1. */
	double weight_per_unit;
	/* For all but waits and bytes: the index of the perf event in the session's `sources`. */
	uint8_t source;
};

/* Converts a sum of weights to a rounded number of the profile's `unit`. A weight above 0 never gives 0. */
uint64_t profile_units(const struct profile *profile, uint64_t weight);

/* Rounds a floating-point sum or estimate to a weight, clamped to the range from 0 to 2^63. */
uint64_t round_weight(double estimate);

/* What a thread was doing during a slice of time. */
enum activity {
	ACTIVITY_CPU,
	ACTIVITY_LOCK,
	ACTIVITY_SLEEP,
	ACTIVITY_IO,
	ACTIVITY_RUNQUEUE,
	ACTIVITY_OTHER,
	ACTIVITY_END
};

/* The names "cpu", "lock", "sleep", "io", "runqueue" and "other", indexed by `enum activity`. */
extern const char *const activity_names[ACTIVITY_END];

/* Whether the profile includes the time spent in this activity. */
bool profile_covers(const struct profile *profile, enum activity activity);

/* Whether the profile divides all of a thread's time, on and off the CPU. */
bool profile_is_wall_time(const struct profile *profile);

/* Whether the profile consists only of the samples of one perf event, with no waits or allocations. */
bool profile_is_sampled(const struct profile *profile);

/* Describes how a perf event was sampled, as in "cycles at 999 Hz" or "page-faults once in 10". The caller frees it. */
char *describe_source(const struct session *session, const struct sample_source *source);
