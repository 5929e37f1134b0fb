/*
 * Follows which thread works for which async span, and links each call to the request that served it. The span filter
 * tells it of every change, whatever the selection is, because a selected span may wait for one that is not.
 */
#pragma once

#include "query/critical_path/history.h"
#include "query/pairing.h"

/* The state for one track. It must be the first member of the listener's state (see struct track). */
struct track_work {
	/* For an async track: how many threads are working for it now, the thread that resumed it last, and when. */
	uint32_t active_workers;
	thread_id last_worker;
	uint64_t last_resume_ns;
	/* For an async track: the log of its request, if a call caused that and paths are needed. */
	struct logged_request *logged;
	/* For a thread: the name of the last request that it served, or 0. */
	string_id request_name;
	/* For a thread: when it began to work for its current request, or 0, and its last work for an earlier one. */
	uint64_t request_resume_ns;
	struct window last_request_work;
};

/* A request that an open call names, and that has not begun yet. The value is as `caller` in struct span. */
struct expected_request {
	struct request_key key;
	string_id value;
};

struct async_work {
	const struct catalog *catalog;
	const struct pairing *pairing;
	/* NULL unless paths are needed. */
	struct history *history;
	/* The event that the pairer is handling and the track of its thread, or NULL between events. */
	const struct event *event;
	struct track *event_thread;
	/* If that thread is a goroutine, the thread that is running it. Otherwise 0. */
	thread_id carrier;
	MAP(struct expected_request) expected;
};

void async_work_deinit(struct async_work *work);

static inline struct track_work *work_of(struct track *track)
{
	return (struct track_work *)track->state;
}

/* Describes a time that ends now, in which no thread worked for the track. The result borrows from the track. */
struct suspension async_work_suspension(const struct async_work *work, struct track *async_track, struct window time);

/* These take the pairer's callbacks, after the suspension that the change ends has been described. */
void async_work_opened(struct async_work *work, struct track *async_track, uint64_t time_ns);
void async_work_closing(struct async_work *work, struct track *async_track, uint64_t time_ns);
void async_work_resumed(struct async_work *work, struct track *thread, struct track *async_track, uint64_t time_ns);

/* This one comes before the suspension that it begins. */
void async_work_suspended(struct async_work *work, struct track *thread, struct track *async_track, uint64_t time_ns);
