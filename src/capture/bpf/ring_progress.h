/*
 * How far a BPF ring has been read. A program that is preempted between reserving a record and submitting it blocks the
 * ring: all later records are hidden from the reader until the program runs again. So a ring that yields no record may
 * still hold some, and only its positions tell.
 */
#pragma once

#include "ingest/sink.h"

struct ring_progress {
	/* The ring's first two pages, or NULL. */
	void *pages;
	/* Whether ring_progress_drain_all() has given up, and the reader's position when it last did. */
	bool has_given_up;
	uint64_t given_up_at;
};

/* False, with errno set, if the ring cannot be mapped. */
bool ring_progress_init(struct ring_progress *progress, int ring_fd);
void ring_progress_deinit(struct ring_progress *progress);

/* The position after the last record that has been reserved so far. */
uint64_t ring_progress_end(const struct ring_progress *progress);

/* Whether every record before `position` has been read. */
bool ring_progress_has_reached(const struct ring_progress *progress, uint64_t position);

/*
 * Calls `drain` until it has taken every record that was reserved before this call. If that takes seconds, it tells the
 * sink that records may be missing and returns false, and it does not wait for the same record again.
 */
bool ring_progress_drain_all(struct ring_progress *progress, void (*drain)(void *context), void *context,
                             struct sink *sink);
