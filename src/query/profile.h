/* What stacks are weighed by, and in which units. */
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
	PROFILE_EVENT,
};

/* What a slice's weight counts. */
enum measure {
	MEASURE_NANOSECONDS,
	MEASURE_BYTES,
	MEASURE_EVENTS,
	MEASURE_END
};

/* "nanoseconds", "bytes", "events". */
extern const char *const measure_names[MEASURE_END];

/* A duration, a size or a count. Large counts are shortened: "1.25 G". */
struct quantity format_amount(enum measure measure, double weight);

struct profile {
	enum profile_kind kind;
	/* As --profile takes it. */
	const char *name;
	enum measure measure;
	/* What folded stacks and reports count: "samples", "nanoseconds", "bytes" or "events". */
	const char *unit;
	/* The weight of one `unit`: the nominal sampling interval for `cpu`, and otherwise 1. */
	double weight_per_unit;
	/* For `cpu`, `wall` and events: an index into the session's sources. */
	uint8_t source;
};

/* A sum of weights in the profile's `unit`, rounded, and 0 only for 0. */
uint64_t profile_units(const struct profile *profile, uint64_t weight);

/* A sum or an estimate as a weight: rounded, and kept within range. */
uint64_t round_weight(double estimate);

enum activity {
	ACTIVITY_CPU,
	ACTIVITY_LOCK,
	ACTIVITY_SLEEP,
	ACTIVITY_IO,
	ACTIVITY_RUNQUEUE,
	ACTIVITY_OTHER,
	ACTIVITY_END
};

/* "cpu", "lock", "sleep", "io", "runqueue", "other". */
extern const char *const activity_names[ACTIVITY_END];

/* Whether time spent so is part of the profile. */
bool profile_covers(const struct profile *profile, enum activity activity);

/* Whether it is made of the samples of one perf event alone, and has neither waits nor bytes. */
bool profile_is_sampled(const struct profile *profile);

/* A new string: "cycles at 999 Hz", or "page-faults once in 10". */
char *describe_source(const struct session *session, const struct sample_source *source);
