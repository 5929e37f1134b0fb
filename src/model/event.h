/*
 * The event, which is the one data type that the recorder writes and that readers process. Every event has a time and a
 * thread. Its kind says which of the other fields apply, and the rest are 0. Events are related to each other only when
 * reading, by thread and time.
 *
 * The values of the enumerations here are stored in recordings, so they must never change.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/catalog.h"
#include "model/trace_id.h"

enum event_kind {
	/*
	 * A perf event's counter overflowed while the thread was in `stack`. `source` says which perf event, and
	 * `weight` is how many of its occurrences the sample stands for. If that perf event measures CPU time,
	 * `duration_ns` is the CPU time that the sample stands for, ending at `time_ns`.
	 */
	EVENT_SAMPLE = 1,
	/*
	 * The thread was off the CPU, in `stack`, for the `duration_ns` that end at `time_ns`. It was ready to run
	 * during the last `runnable_ns` of that time. `weight` is the nanoseconds that the event stands for, which is
	 * more than its duration if the event is a sample of the short waits. `wait_kind` says why the thread waited,
	 * `id` is the address of the futex if there was one, and `peer` is the thread that woke it. `peer` is 0 if an
	 * interrupt or the kernel itself did. `text` names what the thread waited on, such as a file's path or the
	 * other end of a socket.
	 */
	EVENT_WAIT = 2,
	/*
	 * The thread, in `stack`, woke `peer` from a wait for a lock. This event comes before the EVENT_WAIT of that
	 * wait.
	 */
	EVENT_WAKE = 3,
	/* A sampled allocation, made in `stack`. `id` is its address, and the sample stands for `weight` bytes. */
	EVENT_ALLOCATE = 4,
	/* The sampled allocation at the address `id` of this process was freed. */
	EVENT_FREE = 5,
	/* A span named by `site` begins. `text` is its tag. */
	EVENT_SPAN_BEGIN = 6,
	/*
	 * The thread's innermost span ends. If the marker knows which span it ends, `site` is the site of that span's
	 * begin. Any spans that are still open inside that span were jumped over, and are abandoned.
	 */
	EVENT_SPAN_END = 7,
	/*
	 * An async span begins or ends. `id` identifies it within the process, and spans with the same id nest. A begin
	 * may have a `trace_id`.
	 *
	 * The begin of a call (EVENT_FLAG_CALL) also describes the reply, if the call has one. The reply had arrived
	 * `duration_ns` after the begin, or at an unknown time if that is 0. If a target served the call, `peer` is the
	 * thread that finished the reply, and `weight` is the async id of the request in that thread's process.
	 */
	EVENT_ASYNC_BEGIN = 8,
	EVENT_ASYNC_END = 9,
	/* The thread starts (resume) or stops (suspend) working for the async span `id`. */
	EVENT_ASYNC_RESUME = 10,
	EVENT_ASYNC_SUSPEND = 11,
	/* A point in time, named by `site`. */
	EVENT_MARK = 12,
	/*
	 * The boundary between two frames of a main loop, as in a game, from SPPERF_FRAME(). It ends the thread's span
	 * named "frame", if one is open, and begins the next at `site`.
	 */
	EVENT_FRAME = 13,
	/* The counter named by `site` now has `value`. */
	EVENT_COUNTER = 14,
	/*
	 * `weight` span events of this thread were lost, from `time_ns` on. Spans that are open now on this thread, and
	 * async spans that are open in its process, must not be paired with a later end.
	 */
	EVENT_SPAN_GAP = 15,
	/* The thread exited or called exec. */
	EVENT_THREAD_EXIT = 16,
	/*
	 * A long wait that has not ended yet, with the fields of EVENT_WAIT. A later EVENT_WAIT normally covers the
	 * same time, so this event counts only if the recorder was killed first. See query/open_waits.h.
	 */
	EVENT_OPEN_WAIT = 17,
	/*
	 * The function in which an open span of `site` began, and in which it normally ends, is no longer on the
	 * thread's stack. It was left within the last `duration_ns`. `id` is how many open spans of the same site lie
	 * inside that span. A later call of the function may still end the span. If none does, the span counts as
	 * abandoned, and not as still running.
	 */
	EVENT_SPAN_FUNCTION_LEFT = 18,
	/*
	 * Why the thread got no CPU in the runnable part of its next EVENT_WAIT, which has the same time. With
	 * EVENT_FLAG_THROTTLED, the cgroup that `text` names had used up its quota. Otherwise `peer` had the CPU for
	 * longest.
	 */
	EVENT_CPU_HOLDER = 19,
	/* `peer` created the thread, as a new thread or a new process. It is recorded only together with waits. */
	EVENT_THREAD_START = 20,
	/*
	 * `goroutine` was parked in `stack`, or runnable, and the thread is about to run it. The times and the weight
	 * are as for EVENT_WAIT, and only the stack says why it parked. `peer_goroutine` is the goroutine that woke it,
	 * if one did. If the stack ends in a wait for a semaphore, as for a mutex, `id` is the semaphore's address.
	 */
	EVENT_GOROUTINE_WAIT = 21,
	/* `goroutine`, in `stack`, woke `peer_goroutine`. This event comes before that one's EVENT_GOROUTINE_WAIT. */
	EVENT_GOROUTINE_WAKE = 22,
	/*
	 * `peer_goroutine`, or else a timer, created `goroutine`, which later ran on the thread. It is recorded only if
	 * the goroutine went on to end a wait that had begun before.
	 */
	EVENT_GOROUTINE_START = 23,
	EVENT_KIND_END
};

enum wait_kind {
	WAIT_OTHER = 0,
	WAIT_LOCK = 1,
	WAIT_SLEEP = 2,
	WAIT_IO = 3,
	/* The thread was runnable throughout the wait. */
	WAIT_PREEMPTED = 4,
	WAIT_KIND_END
};

enum event_flag {
	/* On a wait: it began before the recording did, or went on after the recording, so the real wait was longer. */
	EVENT_FLAG_CLIPPED = 1 << 0,
	/* The same bit on a span's end: the span lost its real end, and had ended at some unknown earlier time. */
	EVENT_FLAG_ABANDONED = 1 << 0,
	/* A sample taken in kernel mode. */
	EVENT_FLAG_KERNEL = 1 << 1,
	/* On a thread's exit: its whole program has ended, by an exec or because this was the process's last thread. */
	EVENT_FLAG_PROCESS_END = 1 << 2,
	/* On a span's begin: the span is one turn of a loop, and ends only when the next one begins. */
	EVENT_FLAG_ITERATION = 1 << 3,
	/*
	 * On a wait: `peer` is known to have made the wake-up itself. Older recordings lack this flag. There, the
	 * `peer` of a wait other than for a lock may only have been running when an interrupt made the wake-up.
	 */
	EVENT_FLAG_EXACT_PEER = 1 << 4,
	/* On a wait: a timer ended it, as at a timeout. */
	EVENT_FLAG_TIMED_OUT = 1 << 5,
	/* On EVENT_CPU_HOLDER. */
	EVENT_FLAG_THROTTLED = 1 << 6,
	/* On an event with a stack: the thread belongs to Go's scheduler, and was running no goroutine. */
	EVENT_FLAG_NO_GOROUTINE = 1 << 7,
	/*
	 * On the begin of an async span: a request that a target serves, or a call that it makes to another server. A
	 * goroutine's resume of a request has the first flag too.
	 */
	EVENT_FLAG_REQUEST = 1 << 1,
	EVENT_FLAG_CALL = 1 << 2,
};

/* The most bytes in a tag, counted before it is made printable. */
#define EVENT_TEXT_LIMIT 1024

struct event {
	/* On CLOCK_MONOTONIC. */
	uint64_t time_ns;
	uint8_t kind;
	uint8_t wait_kind;
	uint8_t flags;
	/* For a sample: the index of its perf event in the session's `sources`. */
	uint8_t source;
	thread_id thread;
	stack_id stack;
	site_id site;
	/* A peer outside the targets has a row with the pid 0 and only its name. `peer_pid` is then its real pid. */
	thread_id peer;
	uint32_t peer_pid;
	uint32_t text_length;
	/*
	 * A span's tag, or the text of another kind. It is valid only during the call that passes the event. Tags
	 * seldom repeat, so they are not interned.
	 */
	const char *text;
	uint64_t weight;
	uint64_t duration_ns;
	uint64_t runnable_ns;
	uint64_t id;
	double value;
	struct trace_id trace_id;
	/*
	 * In a Go program, the id of the goroutine that the thread was running. Events with a stack have it, and so do
	 * the resumes and suspends that apply to the goroutine. An async begin or end has it only if the span lies on
	 * the goroutine's stack, as a call does, and such an end also has a `site`. See query/goroutines/.
	 */
	uint64_t goroutine;
	uint64_t peer_goroutine;
};

/* Whether the event can be understood only by following its goroutine from thread to thread. */
static inline bool event_needs_goroutine(const struct event *event)
{
	return event->goroutine && (event->kind == EVENT_GOROUTINE_WAIT || event->kind == EVENT_ASYNC_BEGIN ||
	                            (event->kind == EVENT_ASYNC_RESUME && !(event->flags & EVENT_FLAG_REQUEST)));
}
