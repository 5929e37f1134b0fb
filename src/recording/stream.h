/*
 * Reads the events of an open recording in time order. The stream validates each event, translates its ids to those of
 * the merged catalog, and marks where a part of the recording is missing.
 */
#pragma once

#include "base/cleanup.h"
#include "model/event.h"

struct recording;

/* One reading of all events. A recording may have any number of streams, even at once, but all on one thread. */
struct event_stream;

struct event_stream *event_stream_create(struct recording *recording);
void event_stream_free(struct event_stream *stream);
DEFINE_CLEANUP(struct event_stream *, event_stream_free)

/*
 * Returns the next event, which is valid until the next call, or NULL at the end. The event's kind, wait kind, source
 * and ids are valid, its thread is not 0, and its `text` is either NULL or printable and NUL-terminated. After a
 * missing part of the recording, an EVENT_SPAN_GAP of weight 0 comes before each thread's next span event.
 */
const struct event *event_stream_next(struct event_stream *stream);
