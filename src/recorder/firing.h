/* The slow spans that triggers have found during some period, which together get one dump. */
#pragma once

#include "model/dump_cause.h"

/* Starts as all zeros, which means no spans. */
struct firing {
	uint64_t count;
	/* How many of those have fired before, while they were still open. */
	uint64_t repeat_count;
	struct slow_span longest;
	/* The earliest start of any of the slow spans. */
	uint64_t earliest_ns;
};

/* Adds one slow span. Its name is taken from `name`, which is truncated if need be. */
void firing_add(struct firing *firing, const char *name, struct slow_span span, bool is_repeat);

/* Adds the slow spans of `later` to `firing`. */
void firing_merge(struct firing *firing, const struct firing *later);
