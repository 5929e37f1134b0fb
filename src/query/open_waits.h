/*
 * The waits that were going on when the recorder was killed. Each was announced by an EVENT_OPEN_WAIT, after which its
 * thread has no further event. It becomes one ordinary wait, marked as cut, that lasts to the end of the recorder's
 * run.
 */
#pragma once

#include "recording/reader.h"

struct open_waits;

/* NULL if every run in the recording ended cleanly: the recorder has then reported all waits itself. */
struct open_waits *open_waits_create(const struct recording *recording);
void open_waits_free(struct open_waits *waits);
DEFINE_CLEANUP(struct open_waits *, open_waits_free)

/* Takes each event of the stream. */
void open_waits_observe(struct open_waits *waits, const struct event *event);

/* Gives the next wait whose run ended before `time_ns`, or returns false. Call it before each event is observed. */
bool open_waits_take(struct open_waits *waits, uint64_t time_ns, struct event *wait);
