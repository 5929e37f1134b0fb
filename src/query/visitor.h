/*
 * What a query delivers: the callbacks of a visitor, and the data that they receive.
 *
 * All times count from the start of the recording. The calls for each thread come in the order of their end times, and
 * so do all calls for async spans. There is no order between threads, because a wait is known only when it is over.
 */
#pragma once

#include "model/event.h"
#include "query/critical_path/path.h"
#include "query/profile.h"
#include "query/span.h"

/* The name of the only frame in the stack that stands for time during which no thread worked for an async span. */
#define IDLE_FRAME_NAME "[not being worked on]"

/* The name of the frame that stands for time in which a thread was neither sampled nor seen to wait. */
#define UNSAMPLED_FRAME_NAME "[not sampled]"

/* Without --span and --thread: whether a goroutine's samples and waits in the kernel count as its own or its thread's.
 */
enum event_owner {
	/* The goroutine has them if the visitor takes spans or paths, or if the profile has waits. */
	OWNER_AS_NEEDED,
	OWNER_GOROUTINE,
	OWNER_THREAD,
};

/*
 * A slice is the unit that profiles are summed from: one stack with a weight. It comes from a sample, from an
 * allocation, or from the blocked or the runnable part of a wait.
 */
struct profile_slice {
	thread_id thread;
	/* In the critical-path profile: the thread that `thread` was waiting for, whose time this is. Otherwise 0. */
	thread_id awaited;
	/* 0 if no stack was recorded. */
	stack_id stack;
	/*
	 * The slice's interval on its thread's timeline. A CPU sample is taken at the end of its interval, and belongs
	 * to the spans that are open then. Its interval is shortened so that it starts neither before those spans nor
	 * before the end of the thread's previous slice. Allocations and samples of other perf events have no duration.
	 */
	uint64_t start_ns;
	uint64_t duration_ns;
	/* In the profile's measure. A weight of time differs from `duration_ns` when it is estimated from a sample. */
	uint64_t weight;
	enum activity activity;
	/*
	 * The innermost selected span that is open on the thread, and the innermost selected span of the async id that
	 * the thread was working for. Either may be NULL.
	 */
	struct span *span;
	struct span *async;
	/*
	 * The event that the slice comes from, with its time counted from the start of the recording. It is NULL for a
	 * slice that fills time which no event covers.
	 */
	const struct event *event;
};

/* A mark, or a counter's new value. */
struct instant {
	thread_id thread;
	site_id site;
	uint64_t time_ns;
	double value;
};

/*
 * Any callback may be NULL. A callback's arguments are valid only during the call, except that a span stays valid until
 * its end has been visited.
 */
struct visitor {
	void *context;
	/*
	 * Applies when --span selects frames or --pick chooses a single instance. If true, the visitor gets everything
	 * that happened on all selected threads while those instances ran, including the enclosing spans, as a timeline
	 * needs. If false, it gets only what happened inside the instances.
	 */
	bool surroundings;
	/*
	 * The caller checks query_must_repeat() after the run. That usually saves the query from reading the recording
	 * once in advance.
	 */
	bool can_repeat;
	/* `path` needs only the first two hops, and only the latest pieces of a long wait. That is much quicker. */
	bool holders_only;
	enum event_owner owner;
	/* With --span: called at the begin of each selected instance, which is left out if the result is false. */
	bool (*wants_instance)(void *context, const struct span *span);
	/* Each slice of the selected profile. */
	void (*slice)(void *context, const struct profile_slice *slice);
	/*
	 * Every selected CPU sample and wait, whichever profile is selected. The weight is in nanoseconds, and is never
	 * scaled to fill spans.
	 */
	void (*time)(void *context, const struct profile_slice *slice);
	/*
	 * The critical path of each wait that `time` gets, just after that call, and of the time that `async_idle`
	 * gets, as a slice without an event. With this callback, and in the critical-path and lock profiles, waits that
	 * timed out and were retried have the activity of the last try. Their slices are delayed until that is known,
	 * though never past a begin or an end of their thread's spans.
	 */
	void (*path)(void *context, const struct profile_slice *slice, const struct critical_path *path);
	/*
	 * Every selected sample of every perf event, whichever profile is selected. The weight counts occurrences of
	 * the perf event `slice->event->source`.
	 */
	void (*sample)(void *context, const struct profile_slice *slice);
	/*
	 * Every event, even outside the selection, except for EVENT_OPEN_WAIT (see query/open_waits.h). This call comes
	 * before any other call that the event causes.
	 */
	void (*event)(void *context, const struct event *event);
	/* Begins and ends are always balanced and properly nested, on each thread and for each async id. */
	void (*span_begin)(void *context, struct span *span);
	void (*span_end)(void *context, struct span *span);
	void (*async_begin)(void *context, struct span *span);
	void (*async_end)(void *context, struct span *span);
	/*
	 * Between these times, no thread worked for `span`, which is the innermost open span of its async id. With
	 * --span and the wall profile, this time is also delivered as a slice whose only frame is IDLE_FRAME_NAME.
	 */
	void (*async_idle)(void *context, struct span *span, uint64_t start_ns, uint64_t end_ns);
	void (*mark)(void *context, const struct instant *mark);
	void (*counter)(void *context, const struct instant *counter);
};
