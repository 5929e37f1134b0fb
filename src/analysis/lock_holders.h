/*
 * Works out which thread held the lock that another thread waited for, and what the holder did meanwhile.
 *
 * The recording does not say who holds a lock, so the thread that woke the waiter is taken to be the holder. If that
 * thread spent most of the wait queueing for the same lock itself, the blame passes to the holder that it waited for.
 *
 * Use it from a query's visitor: pass each event to lock_holders_observe(), and ask about each slice of a lock wait
 * while that slice is being visited.
 */
#pragma once

#include "base/array.h"
#include "query/query.h"

/* A part of a lock wait, and what the lock's holder was doing during that part. */
struct lock_blame {
	thread_id thread;
	/* The holder's stack, or 0 if it is unknown, as for a thread outside the target. */
	stack_id stack;
	enum activity activity;
	uint64_t weight;
};

struct lock_holders;

struct lock_holders *lock_holders_create(const struct catalog *catalog);
void lock_holders_free(struct lock_holders *holders);
DEFINE_CLEANUP(struct lock_holders *, lock_holders_free)

/* Call it with every event that the visitor's `event` function gets. */
void lock_holders_observe(struct lock_holders *holders, const struct event *event);

/*
 * Divides the weight of a lock wait's slice among the samples and waits that the holder had during the wait. If it had
 * none, all weight goes to the stack in which it woke the waiter. The array is empty if no thread is known to have
 * ended the wait. It belongs to `holders`, and is valid until the next call.
 */
ARRAY(const struct lock_blame) lock_holders_blame(struct lock_holders *holders, const struct profile_slice *slice);

/*
 * A wait that crosses the boundary between two recording files is stored in pieces. Returns the total length of the
 * pieces before the one that `slice` belongs to, or 0 if there are none.
 */
uint64_t lock_holders_earlier_pieces_ns(const struct lock_holders *holders, const struct profile_slice *slice);
