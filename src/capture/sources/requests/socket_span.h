/*
 * The span of a request that a target serves, or of a call that it makes.
 *
 * A span's events are held back until it ends or has lasted for a while. So one that turns out to be no request leaves
 * no trace, and a request can choose which of its calls nest in it. Spans with one async id must nest properly, so of
 * the calls that overlap, only the one that ends last gets the request's id. That is the one which the request waited
 * for.
 */
#pragma once

#include "capture/sources/requests/event_batch.h"
#include "protocols/conversation.h"

struct held_switch {
	uint64_t time_ns;
	struct thread_identity thread;
	bool is_resume;
	/* For a resume: the goroutine that the thread runs, or 0. */
	uint64_t goroutine;
};

struct socket_span {
	/* The other members are unused while the span is in the pool. */
	struct socket_span *next_unused;
	uint32_t references;
	bool is_call;
	/* The span's begin has been written. */
	bool is_announced;
	bool has_ended;
	/* The span gets no further events. */
	bool is_silent;
	/* The recording ends while the span is open, so it gets no end. */
	bool stays_open;
	/* The request's arrival was missed, so it begins at its read. */
	bool begins_late;
	uint64_t id;
	uint64_t begin_ns;
	/* When the request was read, or the call was written. */
	uint64_t transfer_ns;
	uint64_t end_ns;
	bool is_abandoned;
	struct thread_identity thread;
	struct thread_identity end_thread;
	/* What a call and the request that serves it have in common: see server_links.h. 0 if nothing is known. */
	uint64_t link_key;
	/* The conversation in which the span is pending. */
	struct conversation *conversation;

	/* For a call: the request that it was made for, or NULL, and what its begin says of the reply. */
	struct socket_span *parent;
	uint64_t reply_arrival_ns;
	uint64_t request_id;
	struct thread_identity server;

	/* For a request: the announced call that is open inside it. */
	struct socket_span *nested_call;
	/* For a request: the latest switch that was written at once. */
	struct held_switch last_switch;
	/* For a request: one of `calls` has ended since they were last looked at. */
	bool has_ended_call;
	/* For a request: when the last call that nests in it ended. For a call: it nests if it ends by this time. */
	uint64_t nested_until_ns;
	struct exchange exchange;
	/* These keep their memory in the pool. `calls` has those that have not been written yet, open or ended. */
	ARRAY(struct held_switch) switches;
	ARRAY(struct socket_span *) calls;
};

/* What all spans share. It starts as zeros, apart from `batch`. */
struct span_pool {
	struct event_batch *batch;
	/* A span that begins before this time was under way when the recording began, and is left out. */
	uint64_t start_ns;
	uint64_t id_count;
	size_t open_count;
	struct socket_span *unused;
	size_t unused_count;
};

void span_pool_deinit(struct span_pool *pool);

static inline struct socket_span *span_of_exchange(struct exchange *exchange)
{
	return exchange ? (void *)((char *)exchange - offsetof(struct socket_span, exchange)) : NULL;
}

/* The span if it is still open, and otherwise NULL. Accepts NULL. */
static inline struct socket_span *span_if_open(struct socket_span *span)
{
	return span && !span->has_ended ? span : NULL;
}

/* The result has one reference, which socket_span_end() gives up. `parent` is NULL or an open request. */
struct socket_span *socket_span_begin(struct span_pool *pool, const struct thread_identity *thread, uint64_t begin_ns,
                                      bool is_call, struct socket_span *parent);

/* Points `*reference` at `span`, and releases what it pointed at. Either may be NULL. */
void socket_span_assign(struct span_pool *pool, struct socket_span **reference, struct socket_span *span);

/* A thread starts or stops working for a request. */
void socket_span_switch(struct span_pool *pool, struct socket_span *request, struct held_switch held);

/* Writes what the span holds back, though it has not ended. */
void socket_span_announce(struct span_pool *pool, struct socket_span *span);

/* If `is_measured` is false, the span gets no events, or is abandoned if it has been announced. */
void socket_span_end(struct span_pool *pool, struct socket_span *span, const struct thread_identity *thread,
                     uint64_t time_ns, bool is_measured);
