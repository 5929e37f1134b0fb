/* STREAM */
#pragma once

#include "base/cleanup.h"
#include "model/event.h"

struct recording;

/* One pass over the events. There may be any number of passes, also at once, but all on one thread. */
struct event_stream;

struct event_stream *event_stream_create(struct recording *recording);
void event_stream_free(struct event_stream *stream);
DEFINE_CLEANUP(struct event_stream *, event_stream_free)

/*
 * The next event, or NULL at the end. It lasts until the next call. Its kind, wait kind, source and ids are valid,
 * its thread is not 0, and its `text` is NULL or else printable and NUL-terminated. Where a part of the recording
 * is missing, an EVENT_SPAN_GAP of weight 0 comes before each thread's next span event.
 */
const struct event *event_stream_next(struct event_stream *stream);
