/*
 * Processes the stacks of processes that have a language runtime. Naming their frames needs reads of the target's
 * memory, which can block for as long as the target likes. So these stacks are copied, and handled on background
 * threads, one process at a time on each. A process whose read blocks delays no other, and its stacks are added with
 * native frames only. Thread-safe.
 */
#pragma once

#include "ingest/stack_processor.h"

struct managed_settings {
	/* Its `hand_over` is not used. */
	struct processor_settings processor;
	const struct system_access *system;
	/* Ends in NULL, and is never freed. */
	const struct runtime *const *runtimes;
	struct memory_plan memory;
};

struct managed_stacks;

struct managed_stacks *managed_stacks_create(const struct managed_settings *settings);

/* Takes a copy of the event, unless there is no room or its process is blocked. Never waits. */
bool managed_stacks_add(struct managed_stacks *stacks, const struct stack_event *event);

/* A file has become ready. */
void managed_stacks_wake(struct managed_stacks *stacks);

/* The following functions are for one thread only. */

/*
 * Adds the stacks of processes that have been blocked for long, and forgets processes that have ended. Returns the
 * earliest time of a stack that is still held, or UINT64_MAX.
 */
uint64_t managed_stacks_tick(struct managed_stacks *stacks);

/*
 * Waits until the stacks that are held now are in the sink, but not for a blocked process. With `is_last`, all are
 * added, and no more are taken.
 */
void managed_stacks_flush(struct managed_stacks *stacks, bool is_last);

/* Drops the stacks that are still held. Nothing that the settings point to is used after this. */
void managed_stacks_stop(struct managed_stacks *stacks);

/* Call managed_stacks_stop() first. Does not wait for a read that a target blocks. */
void managed_stacks_free(struct managed_stacks *stacks);
