/*
 * Finds slow spans while they are being recorded, for --trigger. Spans are paired by query/pairing.h, as they are when
 * a recording is read, so a trigger fires for the completed spans that `spperf spans` would show as over its limit.
 *
 * The recorder produces events late, out of order, and with ids from one catalog after another. Events are therefore
 * queued, and paired in time order after a delay. Memory is bounded by the limits below, and triggers_warnings() says
 * when a limit or a very late event may have changed the result. Any thread may call any function.
 */
#pragma once

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "model/event.h"
#include "recorder/trigger_rules.h"

/* An event is paired once it is this old, by when every earlier event has normally arrived. */
#define TRIGGER_DELAY_NS (500 * NS_PER_MS)

/* The most events that wait to be paired. At this limit, the older events of the busiest threads are paired early. */
#define TRIGGER_QUEUE_LIMIT (1u << 19)

/*
 * The most open async spans that are watched, and the most open spans on all threads together. At either limit, the
 * older spans are dropped.
 */
#define TRIGGER_ASYNC_LIMIT 65536
#define TRIGGER_THREAD_SPAN_LIMIT 131072

/*
 * The spans that exceeded their triggers' limits during some period. With a `count` of 0, the other members are unset.
 */
struct firing {
	uint64_t count;
	/* The trigger, start and end of the slow span that was found first. */
	const struct trigger *trigger;
	uint64_t start_ns;
	uint64_t end_ns;
	/* The earliest start of any of the slow spans. */
	uint64_t earliest_ns;
};

/* Adds the slow spans of `later` to `firing`. */
void firing_merge(struct firing *firing, struct firing later);

struct triggers;

/* `rules` holds texts such as "request>50ms". Failure is a usage error. */
struct error *triggers_create(ARRAY(const char *const) rules, struct triggers **out);
void triggers_free(struct triggers *triggers);
DEFINE_CLEANUP(struct triggers *, triggers_free)

/* Takes every recorded event, with the catalog that its ids refer to. Neither is used after the call. */
void triggers_observe(struct triggers *triggers, const struct catalog *catalog, const struct event *event);

/*
 * Pairs the events that are old enough at `now_ns`, and returns the slow spans found since the last call. With
 * UINT64_MAX, all queued events are paired.
 */
struct firing triggers_take(struct triggers *triggers, uint64_t now_ns);

/*
 * How far back a later triggers_take() may refer: the earliest start, from `from_ns` on, of a span that has a trigger
 * and is queued, open, or slow but not yet taken. Returns UINT64_MAX if there is no such span.
 */
uint64_t triggers_earliest_start_ns(struct triggers *triggers, uint64_t from_ns);

/* The reasons why a slow span may have been missed, one line each. The caller frees them with strings_free(). */
ARRAY(char *) triggers_warnings(struct triggers *triggers);
