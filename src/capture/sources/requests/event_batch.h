/*
 * Collects the events of request spans, and adds them to the sink in time order. A request is known only when it is
 * read, which is after its begin. Unsorted, nearly every one would start a new run of events in the recording.
 */
#pragma once

#include "capture/sources/requests/time_order.h"
#include "model/event.h"
#include "model/thread_identity.h"
#include "protocols/protocol.h"

struct sink;

/* What the begin of a span has, beyond the other events. */
struct span_start {
	/* NULL if the protocol is unknown. */
	const struct protocol *protocol;
	bool is_call;
	const char *tag;
	size_t tag_length;
	struct trace_id trace_id;
	/* For a call, as described at EVENT_ASYNC_BEGIN. `server` is unused if `request_id` is 0. */
	uint64_t reply_delay_ns;
	uint64_t request_id;
	struct thread_identity server;
};

struct event_batch;

struct event_batch *event_batch_create(struct sink *sink);
void event_batch_free(struct event_batch *batch);

/* Both copy all that they are given. */
void event_batch_begin(struct event_batch *batch, const struct thread_identity *thread, uint64_t id, uint64_t time_ns,
                       const struct span_start *start);
void event_batch_add(struct event_batch *batch, enum event_kind kind, uint8_t flags,
                     const struct thread_identity *thread, uint64_t id, uint64_t time_ns);

/* The thread, and the goroutine that it runs if that is not 0, start to work for a request. */
void event_batch_resume(struct event_batch *batch, const struct thread_identity *thread, uint64_t goroutine,
                        uint64_t id, uint64_t time_ns);

/* Hands the events to the sink, and empties the batch. */
void event_batch_flush(struct event_batch *batch);
