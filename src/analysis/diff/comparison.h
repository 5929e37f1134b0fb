/* What changed from one recording to another, by function and by span, and whether that is more than noise. */
#pragma once

#include "base/array.h"
#include "query/query.h"

/* What is taken to be the same in both recordings. The old weights are scaled by the ratio of it. */
enum basis {
	/* BASIS_INSTANCE if a span measures the work, BASIS_RUN if both runs seem to have done the same, or
	 * BASIS_SHARE. */
	BASIS_AUTO,
	BASIS_SHARE,
	BASIS_SECOND,
	BASIS_INSTANCE,
	BASIS_RUN,
	BASIS_END
};

/* As --per takes them. Ends in NULL. */
extern const char *const basis_names[BASIS_END + 1];

struct change {
	/* For weights, scaled to the new recording. */
	double old;
	double new;
	bool is_significant;
};

/* INFINITY for what is new. */
double change_percent(const struct change *change);

struct function_change {
	const char *name;
	struct change self;
	struct change total;
};

struct span_change {
	const char *name;
	uint64_t old_count;
	uint64_t new_count;
	/* In nanoseconds. */
	struct change mean;
	struct change p50;
	struct change p95;
	struct change p99;
};

struct comparison {
	enum basis basis;
	/* For BASIS_INSTANCE. */
	const char *unit_span;
	/* What the old weights were multiplied by. */
	double scale;
	struct change total;
	uint64_t old_duration_ns;
	uint64_t new_duration_ns;
	/* Arrays: the largest growth in self weight first, and the largest growth in time first. */
	ARRAY(struct function_change) functions;
	ARRAY(struct span_change) spans;
};

/* Both queries have the same selection. The result borrows from both recordings. */
struct error *comparison_create(struct query *old, struct query *new, enum basis basis, struct comparison **out);
void comparison_free(struct comparison *comparison);
DEFINE_CLEANUP(struct comparison *, comparison_free)

struct regression {
	const char *name;
	/* "self", "total", "p50", "p95" or "p99"; NULL `name` and "total" for the whole profile. */
	const char *figure;
	bool is_span;
	const struct change *change;
};

/* An array of what grew by more than `percent`, beyond noise, and matters in the whole. */
ARRAY(struct regression) comparison_regressions(const struct comparison *comparison, double percent);
