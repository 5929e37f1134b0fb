/*
 * Merges the events of all chunks of a recording into time order. The events still have their own segments' ids and
 * have not been validated: recording/stream.h does both.
 */
#pragma once

#include "model/event.h"
#include "recording/contents.h"

/*
 * How much memory one merge normally uses for decompressed chunks. Past this limit, the chunks in memory are dropped,
 * and each is read again when it is next needed.
 */
#define MERGE_MEMORY_LIMIT_BYTES (64u << 20)

struct merge;

struct merge *merge_create(struct recording *recording, size_t memory_limit_bytes);
void merge_free(struct merge *merge);

/*
 * Stores the next event in `*event`, with its time on the recording's time axis, and returns the event's chunk. Returns
 * NULL after the last event. The event's text is valid until the next call.
 */
const struct event_chunk *merge_next(struct merge *merge, struct event *event);
