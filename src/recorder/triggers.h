/*
 * Finds slow spans while they are being recorded, for --trigger. Spans are paired by query/pairing.h, as they are when
 * a recording is read, so a trigger fires for the spans that `spperf spans` would show as over its limit. That
 * includes the spans that are still open.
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
#include "recorder/firing.h"

/* An event is paired once it is this old, by when every earlier event has normally arrived. */
#define TRIGGER_DELAY_NS (500 * NS_PER_MS)

/*
 * A span that is still open fires once it is this far past its limit. Most slow spans end sooner, and then need only
 * one dump, which has their end.
 */
#define TRIGGER_OPEN_GRACE_NS (1100 * NS_PER_MS)

/* The most events that wait to be paired. At this limit, the older events of the busiest threads are paired early. */
#define TRIGGER_QUEUE_LIMIT (1u << 19)

/*
 * The most open async spans that are watched, and the most open spans on all threads together. At either limit, the
 * older spans are dropped.
 */
#define TRIGGER_ASYNC_LIMIT 65536
#define TRIGGER_THREAD_SPAN_LIMIT 131072

struct triggers;

/* `rules` holds texts such as "request>50ms". Failure is a usage error. */
struct error *triggers_create(ARRAY(const char *const) rules, struct triggers **out);
void triggers_free(struct triggers *triggers);
DEFINE_CLEANUP(struct triggers *, triggers_free)

/*
 * Gives the start of the recording. From then on, the end of a span that began earlier fires if the recorded part of
 * that span is over the limit.
 */
void triggers_start(struct triggers *triggers, uint64_t start_ns);

/* Takes every recorded event, with the catalog that its ids refer to. Neither is used after the call. */
void triggers_observe(struct triggers *triggers, const struct catalog *catalog, const struct event *event);

/*
 * Pairs the events that are old enough at `now_ns`, and returns the slow spans found since the last call. With
 * UINT64_MAX, all queued events are paired.
 */
struct firing triggers_take(struct triggers *triggers, uint64_t now_ns);

/*
 * Call this right after triggers_take(), to get the open spans that have not fired yet, and that were more than
 * `grace_ns` past their limits at `until_ns`. All events up to then must have been paired. Each span fires again when
 * it ends, unless it ends by `covered_until_ns`, the time up to which the caller is about to dump the recording.
 */
struct firing triggers_take_open(struct triggers *triggers, uint64_t until_ns, uint64_t grace_ns,
                                 uint64_t covered_until_ns);

/*
 * How far back a later triggers_take() may refer: the earliest start, from `from_ns` on, of a span that has a trigger
 * and is queued, open, or slow but not yet taken. Returns UINT64_MAX if there is no such span.
 */
uint64_t triggers_earliest_start_ns(struct triggers *triggers, uint64_t from_ns);

/* The earliest start, from `from_ns` on, of a span that has fired and is still open, or UINT64_MAX. */
uint64_t triggers_earliest_hang_ns(struct triggers *triggers, uint64_t from_ns);

/* How many spans fired while they were open, and then turned out to have lost their ends. */
uint64_t triggers_withdrawn_count(struct triggers *triggers);

/* The reasons why a slow span may have been missed, one line each. The caller frees them with strings_free(). */
ARRAY(char *) triggers_warnings(struct triggers *triggers);
