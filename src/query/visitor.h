/* VISITOR */
#pragma once

#include "model/event.h"
#include "query/profile.h"
#include "query/span.h"

/* The one frame of the time during which no thread worked for an async span. */
#define IDLE_FRAME_NAME "[not being worked on]"

/* A stack with a weight: a sample, an allocation, or the blocked or the runnable part of a wait. */
struct slice {
	thread_id thread;
	/* May be 0. */
	stack_id stack;
	/*
	 * A CPU sample is taken at the end of its duration, and belongs to the spans open then; it never starts before
	 * them, nor before the thread's previous slice has ended. Allocations and other events have no duration.
	 */
	uint64_t start_ns;
	uint64_t duration_ns;
	/* In the profile's measure. Of time, it differs from the duration where that is an estimate. */
	uint64_t weight;
	enum activity activity;
	/* The innermost of those shown, or NULL. `async` is the one that the thread was working for. */
	struct span *span;
	struct span *async;
	/* What it was made from, with its time counted like all others. NULL for time that no event covers. */
	const struct event *event;
};

/* A mark, or a counter's new value. */
struct instant {
	thread_id thread;
	site_id site;
	uint64_t time_ns;
	double value;
};

/* Any function may be NULL. What they are passed lasts for the call, and a span until its end. */
struct visitor {
	void *context;
	/*
	 * Where --span picks single instances or frames: show all threads, and the spans around, for as long as those
	 * last. Timelines want this. Otherwise only what happened inside the instances is shown.
	 */
	bool surroundings;
	/* The profile. */
	void (*slice)(void *context, const struct slice *slice);
	/* Whatever the profile: every CPU sample and wait, weighed in nanoseconds as recorded. */
	void (*time)(void *context, const struct slice *slice);
	/* Whatever the profile: every sample of every source, weighed in the events of `slice->event->source`. */
	void (*sample)(void *context, const struct slice *slice);
	/* Every event as it was recorded, selected or not, before anything that is made from it. */
	void (*event)(void *context, const struct event *event);
	/* Always balanced and nested, on each thread and for each async id. */
	void (*span_begin)(void *context, struct span *span);
	void (*span_end)(void *context, struct span *span);
	void (*async_begin)(void *context, struct span *span);
	void (*async_end)(void *context, struct span *span);
	/*
	 * No thread worked for `span`, the innermost of its id, between these times. With --span and the wall profile,
	 * this time is also a slice, whose one frame is IDLE_FRAME_NAME.
	 */
	void (*async_idle)(void *context, struct span *span, uint64_t start_ns, uint64_t end_ns);
	void (*mark)(void *context, const struct instant *mark);
	void (*counter)(void *context, const struct instant *counter);
};
