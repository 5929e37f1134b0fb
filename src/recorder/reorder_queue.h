/*
 * A queue that takes span events in any order, and gives them back in time order. Events with equal times keep the
 * order in which they were added, as they do in a recording. Events that are added in time order are never sorted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* The part of a `struct event` that pairing needs. It holds no catalog ids, so it stays valid when segments rotate. */
struct queued_event {
	uint64_t time_ns;
	uint64_t id;
	union {
		/* In a thread's queue: a hash that identifies the event's site, or 0 if the event has no site. */
		uint32_t site_hash;
		/* In the queue of async events: the process that the async id belongs to. */
		uint32_t pid;
	};
	/* The number of the trigger on the span's name, counted from 1, or 0 if that name has no trigger. */
	uint16_t trigger_number;
	uint8_t kind;
	uint8_t flags;
};

/* Starts as all zeros. */
struct reorder_queue {
	ARRAY(struct queued_event) events;
	bool is_unsorted;
};

static inline void reorder_queue_add(struct reorder_queue *queue, struct queued_event event)
{
	if (arrlen(queue->events) && event.time_ns < arrlast(queue->events).time_ns)
		queue->is_unsorted = true;
	arrput(queue->events, event);
}

/* Puts `events` in time order. */
void reorder_queue_sort(struct reorder_queue *queue);

/* Sorts the queue, and returns how many of its events are no later than `time_ns`. */
size_t reorder_queue_count_until(struct reorder_queue *queue, uint64_t time_ns);

/* Removes the first `count` events, and releases memory if the queue has shrunk a lot. */
void reorder_queue_remove(struct reorder_queue *queue, size_t count);
