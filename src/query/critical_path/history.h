/*
 * The recent samples and waits of every thread, from which critical paths are built. A scan adds each event as it
 * reads it, and drops what no open span can need any more.
 */
#pragma once

#include "query/critical_path/labels.h"
#include "query/critical_path/request_log.h"
#include "query/critical_path/wake_log.h"

/* The most memory that the history keeps. It is enough for over a million samples. */
#define HISTORY_LIMIT_BYTES (64 << 20)

/* What the history knows about a wait, beyond its interval. */
struct recorded_wait {
	/* The thread was blocked until `blocked.end_ns`, and runnable from then on. */
	struct window blocked;
	enum activity activity;
	bool is_exact;
	uint64_t lock_address;
	uint64_t earlier_tries_ns;
	struct wait_site site;
	/* The user stack in which the thread was blocked the time before. */
	stack_id previous_user_stack;
	/*
	 * The thread that ended the wait, and its stack then. For a wait that was retried, the one that ended the last.
	 */
	struct path_peer waker;
	stack_id waker_stack;
	/* The waker's `newest_arrival_ns` then (see struct async_progress). */
	uint64_t waker_arrival_ns;
	/* The call whose reply the thread was waiting for, or NULL. */
	struct awaited_call *call;
	struct path_peer cpu_holder;
	char *throttled_cgroup;
	char *object;
	struct shared_label *last_span;
	stack_id last_stack;
};

/* A sample or a wait. */
struct thread_interval {
	uint64_t end_ns;
	uint64_t weight;
	stack_id stack;
	/* The thread's id changes at an exec, but its history goes on. */
	thread_id thread;
	struct shared_label *span;
	/* NULL for a sample. */
	struct recorded_wait *wait;
	bool is_in_kernel;
};

struct thread_history {
	/* In the order of their ends. */
	ARRAY(struct thread_interval) intervals;
	/* What the thread did before this time has been dropped. */
	uint64_t dropped_until_ns;
	/* The thread that created this one and when, if the recording has that. */
	struct path_peer creator;
	uint64_t start_ns;
	/* The weight of the thread's latest sample, or 0. */
	uint64_t sample_ns;
	/* Whether the thread has ever worked for an async span. */
	bool has_resumed;
	struct async_progress progress;
};

struct history;

/* The catalog must outlive the history. */
struct history *history_create(const struct catalog *catalog);
void history_free(struct history *history);

/* Takes each event in time order, before the pairer does. `track` is that of the event's thread. */
void history_add(struct history *history, const struct track *track, const struct event *event, bool is_cpu_sample);

/*
 * Call this before history_add() for a goroutine's event that happened on the thread `carrier`. That thread has the
 * event in its history too, since other threads may have been waiting for it.
 */
void history_add_to_carrier(struct history *history, const struct track *track, const struct event *event,
                            bool is_cpu_sample, thread_id carrier);

/* Tells that `open`, the innermost span of a thread or of an async id that the thread is working for, is ending. */
void history_end_span(struct history *history, const struct track *track, const struct open_span *open);

/* Tells that a call which lies inside no other span has begun, or is ending. */
void history_set_lone_call(struct history *history, const struct open_span *open, bool is_open);

/* Tells that the thread resumes a request. `arrival_ns` is when the data that it reads for it arrived, or else 0. */
void history_take_up_request(struct history *history, thread_id id, uint64_t arrival_ns);

/*
 * Whether the thread's last wait timed out, and the thread may be about to wait again at the same place. Such waits
 * count as one, and all of them get the waker and the activity of the last.
 */
bool history_may_retry(const struct history *history, thread_id id);

/* The result is never NULL. It and what it points to are valid until the next change of the history. */
const struct thread_history *history_of(const struct history *history, thread_id id);

/* The index of the thread's first interval that ends after `time_ns`, or the number of its intervals. */
size_t history_first_after(const struct thread_history *thread, uint64_t time_ns);

/* How many samples have been added, including those that were dropped since. */
uint64_t history_sample_count(const struct history *history);

const struct wake_log *history_wakes(const struct history *history);

/* The caller adds to this log, and the history drops from it. */
struct request_log *history_requests(struct history *history);

/* The request that sent this reply, or NULL if it is not in the log. */
const struct logged_request *history_request(const struct history *history, struct call_reply reply);

/* What ended before this time may have been dropped. */
uint64_t history_dropped_until_ns(const struct history *history);

/* Whether the history has grown enough that history_drop_before() is worth its cost. */
bool history_has_grown(const struct history *history);

/* Drops what ended before `time_ns`. */
void history_drop_before(struct history *history, uint64_t time_ns);

/* To stay within HISTORY_LIMIT_BYTES, drop what is before this time and ask again, until the answer is 0. */
uint64_t history_excess_until_ns(const struct history *history);
