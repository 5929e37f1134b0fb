/*
 * Finds slow spans while they are being recorded. Unlike pairing.h, it takes events as the recorder makes them: in
 * order only on each thread, and from one catalog after another. Any thread may call any function.
 */
#pragma once

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "model/event.h"

/* An async span may begin and end on different threads, so its events are paired only once they are this old. */
#define TRIGGER_DELAY_NS (500 * NS_PER_MS)

/* The most async ids that are watched at once. Past it, the older ones are forgotten. */
#define TRIGGER_ASYNC_LIMIT 65536

struct trigger {
	char *span;
	uint64_t limit_ns;
	/* How many spans of that name have begun. */
	uint64_t seen;
};

/* One or more spans that were too slow. */
struct firing {
	uint64_t count;
	/* The first to be found. */
	const struct trigger *trigger;
	uint64_t start_ns;
	uint64_t end_ns;
	/* The earliest start among them all. */
	uint64_t earliest_ns;
};

void firing_merge(struct firing *firing, struct firing later);

struct triggers;

/* `rules` is an array of texts such as "request>50ms". Failure is a usage error. */
struct error *triggers_create(ARRAY(const char *const) rules, struct triggers **out);
void triggers_free(struct triggers *triggers);
DEFINE_CLEANUP(struct triggers *, triggers_free)

void triggers_observe(struct triggers *triggers, const struct catalog *catalog, const struct event *event);

/* What has fired since the last call. With UINT64_MAX for `now_ns`, no more events are waited for. */
struct firing triggers_take(struct triggers *triggers, uint64_t now_ns);

/* The earliest start, from `from_ns` on, of a span that may yet be in a firing; or UINT64_MAX. */
uint64_t triggers_earliest_start_ns(struct triggers *triggers, uint64_t from_ns);

/* Why a slow span may have gone unnoticed, one line each: an array for strings_free(). */
ARRAY(char *) triggers_doubts(struct triggers *triggers);
