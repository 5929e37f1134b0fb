/*
 * A queue for the stacks that cannot be unwound yet, because they pass through a file that is still being opened or
 * read. The queue's own thread unwinds a copy of each stack once its file is ready, or truncates the stack after 2 s.
 * So no thread that drains a ring waits for a file. Thread-safe.
 */
#pragma once

#include "ingest/stack_processor.h"

struct deferred_stacks;

/* Takes over `processor`, for its thread. The copies may take about `limit_bytes`. */
struct deferred_stacks *deferred_stacks_create(struct stack_processor *processor, size_t limit_bytes);

struct error *deferred_stacks_start(struct deferred_stacks *stacks);

/* Ends the thread. After this, only deferred_stacks_wake() and deferred_stacks_free() may be called. */
void deferred_stacks_stop(struct deferred_stacks *stacks);

/* Drops the stacks that are left. Stop the thread first. */
void deferred_stacks_free(struct deferred_stacks *stacks);

/*
 * Copies the event and its stack, and keeps a reference to `awaited`. Returns false if there is no room. Call it with
 * no lock held, because it may wait for room.
 */
bool deferred_stacks_add(struct deferred_stacks *stacks, const struct stack_event *event, struct code_file *awaited);

/* Tells the thread that a file has become ready. */
void deferred_stacks_wake(struct deferred_stacks *stacks);

/* The time of the earliest event in the queue, or UINT64_MAX. */
uint64_t deferred_stacks_earliest_ns(struct deferred_stacks *stacks);

/*
 * Waits until the events that are queued now have reached the sink, except for those whose file was requested more than
 * 0.25 s ago. With `is_last` that limit is 1 s, and the remaining events are then added too, with truncated stacks.
 */
void deferred_stacks_flush(struct deferred_stacks *stacks, bool is_last);
