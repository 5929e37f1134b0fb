/*
 * One BPF ring buffer, as its reader sees it. Every record in it starts with a `struct record_header`. Not thread-safe.
 *
 * A program that is preempted between reserving a record and submitting it blocks the ring: all later records are
 * hidden from the reader until the program runs again. So a ring that yields no record may still hold some, and only
 * its positions tell.
 */
#pragma once

#include "bpf/records.h"
#include "ingest/sink.h"

struct ring_handler {
	void *context;
	/*
	 * Brings the handler's state from outside the ring, such as the targets' mappings, up to the present. It is
	 * called before handle() for a record that is newer than the `round_ns` of ring_drain().
	 */
	void (*catch_up)(void *context);
	/* The record is valid only during the call. */
	void (*handle)(void *context, const struct record_header *record, size_t size_bytes);
};

struct ring;

/*
 * Creates a ring of `size_bytes`, a power of two, and stores it at `slot` in the BPF array of rings `array_fd`.
 * Returns NULL, with errno set, on failure.
 */
struct ring *ring_create(const char *name, uint32_t size_bytes, int array_fd, uint32_t slot,
                         struct ring_handler handler);

/* Accepts NULL. */
void ring_free(struct ring *ring);

/* Becomes readable when a program wakes the reader. */
int ring_fd(const struct ring *ring);

/*
 * Handles the ring's records up to and including the first that is newer than `round_ns`, the time up to which the
 * caller has already brought the handler's state. Stopping there keeps a busy ring from starving others. Returns true
 * if it stopped with records left.
 */
bool ring_drain(struct ring *ring, uint64_t round_ns);

/* The position after the last record that has been reserved so far. */
uint64_t ring_end(const struct ring *ring);

/* Whether every record before `position` has been handled. */
bool ring_has_reached(const struct ring *ring, uint64_t position);

/*
 * Calls `drain` until every record that was reserved before this call has been handled. If the ring stays blocked for 3
 * s, it tells the sink that records may be missing and returns false. A later call gives up at once if the ring is
 * still blocked at the same record.
 */
bool ring_flush(struct ring *ring, bool (*drain)(void *context), void *context, struct sink *sink);
