/*
 * Finds the thread that an async span was awaiting. The thread that takes the span up again shows that only if it was
 * idle when the result came: a busy event loop is not woken. But the work for the span may have ended by waking another
 * thread, and if that one then worked for most of the time in which the span was suspended, the span awaited it.
 */
#pragma once

#include "query/critical_path/history.h"

/* Time in which no thread worked for an async span. */
struct suspension {
	struct window time;
	/* The thread that worked for the span last, and since when it had. 0 if none did. */
	thread_id last_worker;
	uint64_t last_work_start_ns;
	/* The thread that took the span up at the end of `time`, or 0 if none did. */
	thread_id taker;
};

struct handoff {
	/* 0 if there is no such thread. */
	thread_id thread;
	/* When that thread was last seen at the work. */
	uint64_t end_ns;
};

struct handoff handoff_find(const struct history *history, const struct suspension *suspension);
