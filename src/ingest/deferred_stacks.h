/*
 * Copies of the stacks that run through a file which is still being read. A thread of its own unwinds each once its
 * file is ready, or truncates it after a while, so no draining thread waits for a file. Thread-safe.
 */
#pragma once

#include "ingest/stack_decoder.h"
#include "process/code_file.h"

struct deferred_stacks;

struct deferred_stacks *deferred_stacks_create(const struct capture_parts *parts);

/* It does nothing the second time. */
struct error *deferred_stacks_start(struct deferred_stacks *stacks);

/* Ends the thread. Freeing comes after that, and drops the stacks that are left. */
void deferred_stacks_stop(struct deferred_stacks *stacks);
void deferred_stacks_free(struct deferred_stacks *stacks);

/* Copies the event and its stack, and keeps a reference to `awaited`. False if there is no room. Hold no lock. */
bool deferred_stacks_add(struct deferred_stacks *stacks, const struct stack_event *event, struct code_file *awaited);

/* A file has become ready. */
void deferred_stacks_wake(struct deferred_stacks *stacks);

/* The time of the earliest event, or UINT64_MAX. */
uint64_t deferred_stacks_earliest_ns(struct deferred_stacks *stacks);

/*
 * Waits until the sink has the events so far, except for those whose file is slow. With `is_last` it is more patient,
 * and then the sink gets those too, truncated.
 */
void deferred_stacks_settle(struct deferred_stacks *stacks, bool is_last);
