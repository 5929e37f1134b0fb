/* The values of --trigger, each of which sets a limit on the duration of the spans with one name. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

struct trigger {
	char *span;
	/* The trigger fires for a span that takes longer than this. */
	uint64_t limit_ns;
	/* How many spans with that name have begun. */
	uint64_t begun_count;
};

/*
 * Parses a rule such as "request>50ms" or "request>=50ms", and appends it to `*rules`. A name that is already there
 * keeps the lower of the two limits. Failure is a usage error.
 */
struct error *trigger_rules_add(ARRAY(struct trigger) *rules, const char *text);
void trigger_rules_free(ARRAY(struct trigger) rules);

/* The number of the rule for spans with this name, counted from 1, or 0 if there is none. */
uint16_t trigger_rules_find(ARRAY(const struct trigger) rules, const char *span);
