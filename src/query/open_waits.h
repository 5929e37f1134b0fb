/*
 * Recovers the waits that were still going on when the recorder was killed. Such a wait is an EVENT_OPEN_WAIT after
 * which its thread has no further event. It is turned into an ordinary EVENT_WAIT, flagged as clipped, that lasts until
 * the end of that run of the recorder.
 */
#pragma once

#include "recording/reader.h"

struct open_waits;

/*
 * Returns NULL if there is nothing to recover: waits were not recorded, or every run of the recorder ended cleanly and
 * so reported all waits itself.
 */
struct open_waits *open_waits_create(const struct recording *recording);
void open_waits_free(struct open_waits *waits);
DEFINE_CLEANUP(struct open_waits *, open_waits_free)

/* Call this with each event of the recording, in time order. */
void open_waits_observe(struct open_waits *waits, const struct event *event);

/*
 * Stores in `*wait` the next recovered wait whose run ended before `time_ns`, or returns false if there is none. Call
 * it until it returns false before each open_waits_observe(), and with UINT64_MAX after the last event.
 */
bool open_waits_take(struct open_waits *waits, uint64_t time_ns, struct event *wait);
