/* The events of all chunks in time order, as they are in the file: with their segment's ids, and unchecked. */
#pragma once

#include "model/event.h"
#include "recording/contents.h"

/* The chunks that a pass holds in memory at once. Past it, those not needed for a while are dropped and read again. */
#define MERGE_MEMORY_LIMIT_BYTES (64u << 20)

struct merge;

struct merge *merge_create(struct recording *recording, size_t memory_limit_bytes);
void merge_free(struct merge *merge);

/* Fills `event`, with its time on the merged axis, and returns its chunk. NULL at the end. Text lasts until the next
 * call. */
const struct event_chunk *merge_next(struct merge *merge, struct event *event);
