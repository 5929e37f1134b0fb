/* The values of --trigger, each of which sets a limit on the duration of the spans that a name selects. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"
#include "model/event.h"

struct trigger {
	char *span;
	/* The trigger fires for a span that takes longer than this. */
	uint64_t limit_ns;
	/* Whether any span that the name selects has begun. */
	bool has_matched;
};

/* What the triggers need to know of a site, in a form that stays valid when segments rotate. */
struct translated_site {
	/*
	 * Identifies the site, and is 0 for no site. Sites are hashed, not interned, because a target can create any
	 * number. A hash is compared only within one thread.
	 */
	uint32_t hash;
	/* The number of the span's trigger in `selected`, counted from 1, or 0 if no rule applies. */
	uint16_t trigger_number;
	/* Whether the rules have been applied to the site. Only then is `trigger_number` known. */
	bool is_looked_up;
};

/* Starts as all zeros. */
struct trigger_rules {
	/* One trigger for each name that the user typed. */
	ARRAY(struct trigger) typed;
	/*
	 * One trigger for each distinct name and limit among the spans that the typed names have selected so far. A
	 * short name such as `update` can select several functions.
	 */
	ARRAY(struct trigger) selected;
	/* Indexed by site id. The array grows on demand. */
	ARRAY(struct translated_site) sites;
	/* 0 until the first frame, and if frames have no trigger. */
	uint16_t frame_trigger_number;
};

/*
 * Parses a rule such as "request>50ms" or "request>=50ms", and adds it. A name that is already there keeps the lower of
 * the two limits. Failure is a usage error.
 */
struct error *trigger_rules_add(struct trigger_rules *rules, const char *text);
void trigger_rules_deinit(struct trigger_rules *rules);

/*
 * Translates an event's site. The result has a trigger only if the event begins a span or a frame, or names the
 * span that it ends. If several rules apply, the lowest limit counts.
 */
struct translated_site trigger_rules_translate(struct trigger_rules *rules, const struct catalog *catalog,
                                               const struct event *event);

/* Call this before the first event whose ids refer to another catalog. */
void trigger_rules_forget_sites(struct trigger_rules *rules);
