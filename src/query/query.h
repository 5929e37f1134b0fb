/*
 * A recording and a selection, run as a stream into a visitor: weighted stacks, paired spans, marks and counters.
 * Everything that reads a recording does it through here. A query can be run any number of times.
 *
 * Times count from the start of the recording. Each thread's calls come in the order of their end times, and so do
 * all calls for async spans; between threads there is no order, since a wait is known only when it is over.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "model/event.h"
#include "model/session.h"
#include "query/profile.h"
#include "query/span.h"

struct recording;

enum pick {
	PICK_ALL,
	PICK_SLOWEST,
	PICK_FASTEST,
	PICK_MEDIAN,
	PICK_LATEST,
	PICK_P95,
	PICK_P99,
	PICK_END
};

/* As --pick takes them. */
extern const char *const pick_names[PICK_END];

/* All zeros selects everything. */
struct selection {
	/* NULL is "cpu", or the first event of a recording that measured no CPU time. */
	const char *profile;
	const char *span;
	enum pick pick;
	/* A name, a shell pattern or a tid. */
	const char *thread;
	uint32_t pid;
	uint64_t from_ns;
	/* 0 is the end. */
	uint64_t to_ns;
};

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

struct query;

/* Fails if the selection names what the recording lacks. The recording must outlive the query. */
struct error *query_create(struct recording *recording, const struct selection *selection, struct query **out);
void query_free(struct query *query);
DEFINE_CLEANUP(struct query *, query_free)

/* The same recording and selection, but for another span (or none) and pick. Its notices go to `query`. */
struct error *query_derive(struct query *query, const char *span, enum pick pick, struct query **out);

struct error *query_run(struct query *query, const struct visitor *visitor);

struct recording *query_recording(const struct query *query);
const struct catalog *query_catalog(const struct query *query);
const struct session *query_session(const struct query *query);
const struct selection *query_selection(const struct query *query);
const struct profile *query_profile(const struct query *query);

struct window {
	uint64_t start_ns;
	uint64_t end_ns;
};

/* From --from to --to, narrowed to the instance where --pick chose a single one. */
struct window query_window(const struct query *query);

/* What was dropped, closed or corrected in the runs so far, one line each: an array that the query owns. */
ARRAY(char *const) query_notices(const struct query *query);

/* Adds a notice, unless it is there already. */
PRINTF_LIKE(2) void query_notice(struct query *query, const char *format, ...);

/* For a run that gave no slice: says so, unless a notice gives the reason already. */
void query_notice_emptiness(struct query *query);
