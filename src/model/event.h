/*
 * The one kind of event. Everything that is recorded has a time and a thread; the other fields apply as its kind
 * says, and are 0 otherwise. Events are joined to each other only when reading, by thread and time.
 *
 * The numbers of these enumerations are stored in recordings, and never change.
 */
#pragma once

#include <stdint.h>

#include "model/catalog.h"

enum event_kind {
	/*
	 * A counter overflowed in `stack`. `weight` is how many of `source`'s events the sample stands for. For the
	 * source that measures CPU time, `duration_ns` is the CPU time that it stands for, which ends at `time_ns`.
	 */
	EVENT_SAMPLE = 1,
	/*
	 * The thread was off the CPU in `stack` for the `duration_ns` that end at `time_ns`, and for the last
	 * `runnable_ns` of them it was ready to run. `weight` is the nanoseconds that the event stands for: more than
	 * its duration if it is a sample of the short waits. `wait_kind` says why, `id` is a lock's address, and
	 * `peer` is the thread that woke it.
	 */
	EVENT_WAIT = 2,
	/* In `stack`, the thread woke `peer` from a lock. It comes before the wait that it ends. */
	EVENT_WAKE = 3,
	/* A sampled allocation in `stack`, at the address `id`, which stands for `weight` bytes. */
	EVENT_ALLOCATE = 4,
	/* The sampled allocation at the address `id` of this process was freed. */
	EVENT_FREE = 5,
	/* A span named by `site` begins. `text` is its tag. */
	EVENT_SPAN_BEGIN = 6,
	/*
	 * The thread's innermost span ends. Where the marker knows which span it ends, `site` says so: spans that
	 * are still open inside that one were jumped over.
	 */
	EVENT_SPAN_END = 7,
	/* As above, for the async span `id` of this process. The same id nests. */
	EVENT_ASYNC_BEGIN = 8,
	EVENT_ASYNC_END = 9,
	/* The thread starts, or stops, working for the async span `id`. */
	EVENT_ASYNC_RESUME = 10,
	EVENT_ASYNC_SUSPEND = 11,
	/* An instant named by `site`. */
	EVENT_MARK = 12,
	/* Ends the thread's span named "frame", if one is open, and begins the next at `site`. */
	EVENT_FRAME = 13,
	/* The counter named by `site` now has `value`. */
	EVENT_COUNTER = 14,
	/*
	 * `weight` span events of this thread were lost, from `time_ns` on. No span that is open now, on the thread
	 * or async in its process, may be paired with a later end.
	 */
	EVENT_SPAN_GAP = 15,
	/* The thread ended, or replaced its program. */
	EVENT_THREAD_EXIT = 16,
	/*
	 * As EVENT_WAIT, for a long wait that is still going on. An EVENT_WAIT later covers the same time, so this one
	 * counts only if the recorder was killed before that: see query/open_waits.h.
	 */
	EVENT_OPEN_WAIT = 17,
	EVENT_KIND_END
};

enum wait_kind {
	WAIT_OTHER = 0,
	WAIT_LOCK = 1,
	WAIT_SLEEP = 2,
	WAIT_IO = 3,
	/* It never stopped being runnable. */
	WAIT_PREEMPTED = 4,
	WAIT_KIND_END
};

enum event_flag {
	/* A wait that began before the recording did, or went on after it: the true one was longer. On the end
	 * of a span: it was found abandoned, and ended at some unknown time before. */
	EVENT_FLAG_CUT = 1 << 0,
	/* On a span's end: the span lost its real end, and had ended at some unknown earlier time. */
	EVENT_FLAG_ABANDONED = 1 << 0,
	/* A sample taken in kernel mode. */
	EVENT_FLAG_KERNEL = 1 << 1,
};

/* The longest tag, in bytes as the target gave them. */
#define EVENT_TEXT_LIMIT 1024

struct event {
	/* On CLOCK_MONOTONIC. */
	uint64_t time_ns;
	uint8_t kind;
	uint8_t wait_kind;
	uint8_t flags;
	/* An index into the session's sources. */
	uint8_t source;
	thread_id thread;
	stack_id stack;
	site_id site;
	thread_id peer;
	uint32_t text_length;
	/* Borrowed for the call that passes the event. Not interned, since tags seldom repeat. */
	const char *text;
	uint64_t weight;
	uint64_t duration_ns;
	uint64_t runnable_ns;
	uint64_t id;
	double value;
};
