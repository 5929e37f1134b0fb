/*
 * Who held the lock that a thread waited for, and what the holder did meanwhile.
 *
 * The thread that wakes a waiter is the one that released the lock. If it spent most of that time in the same queue
 * itself, the blame passes to the thread that released the lock to it.
 */
#pragma once

#include "base/array.h"
#include "query/query.h"

struct holding {
	thread_id thread;
	/* 0 if nothing is known but the thread, as for one outside the target. */
	stack_id stack;
	enum activity activity;
	uint64_t weight;
};

struct holders;

struct holders *holders_create(const struct catalog *catalog);
void holders_free(struct holders *holders);
DEFINE_CLEANUP(struct holders *, holders_free)

/* Takes each event that a visitor's `event` function gets. */
void holders_observe(struct holders *holders, const struct event *event);

/*
 * For the slice of a lock wait that is being visited: its weight, shared out over the holder's samples and waits
 * during it, or else given to the holder's stack at the wake-up. The array is empty if no thread ended the wait,
 * and lasts until the next call.
 */
ARRAY(const struct holding) holders_blame(struct holders *holders, const struct slice *slice);

/* For the same slice: how long its wait had lasted at the seam between two files, or 0 if it crossed none. */
uint64_t holders_waited_before_ns(const struct holders *holders, const struct slice *slice);
