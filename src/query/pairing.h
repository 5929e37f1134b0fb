/*
 * Pairs the begins and ends of spans. Whatever the events are, what comes out is balanced and nested on each track,
 * which is a thread or an async id. It knows nothing of selections.
 */
#pragma once

#include "base/array.h"
#include "model/event.h"
#include "query/span.h"

/* Why a span ended. */
enum span_ending {
	ENDING_MARKED,
	ENDING_RECORDING,
	ENDING_THREAD_EXIT,
	ENDING_GAP,
	ENDING_JUMPED_OVER,
	ENDING_TOO_DEEP,
	ENDING_END
};

struct open_span {
	/* Pairing sets what says which span it is. The piece, its depth and its parent are the listener's to set. */
	struct span span;
	enum span_ending ending;
	/* Spans directly inside this one that were closed at the depth limit, and whose ends are yet to come. */
	uint64_t evicted;
	/* One bit for each name from the outermost span to this one, which spares most searches for recursion. */
	uint64_t name_bits;
	/* The listener's. */
	bool was_shown;
};

struct track {
	bool is_async;
	uint32_t pid;
	/* The thread itself, or the one that first named the async id. */
	thread_id thread;
	uint64_t id;
	/* Outermost first. */
	ARRAY(struct open_span *) open;
	/* Of a thread: the async tracks that it has resumed. It works for the last. */
	ARRAY(struct track *) resumed;
	/* Of an async track: the threads that have resumed it. */
	ARRAY(struct track *) workers;
	string_id last_ended;
	/* Zeroed memory of the listener's `state_bytes`. */
	_Alignas(max_align_t) char state[];
};

struct pairing_listener {
	void *context;
	size_t state_bytes;
	/* Before anything is done to a new track. */
	void (*created)(void *context, struct track *track);
	/* Before a span is put on the track, and after. */
	void (*opening)(void *context, struct track *track, uint64_t time_ns);
	void (*opened)(void *context, struct track *track, uint64_t time_ns);
	/* Before the innermost span is taken off. */
	void (*closing)(void *context, struct track *track, uint64_t time_ns);
	/* The thread now works for another async track. Either may be NULL. */
	void (*switched)(void *context, struct track *thread, struct track *from, struct track *to, uint64_t time_ns);
};

/* How often something happened, and the first span that it happened to. */
struct span_anomaly {
	uint64_t count;
	string_id name;
};

static inline void anomaly_add(struct span_anomaly *anomaly, string_id name)
{
	if (!anomaly->count++)
		anomaly->name = name;
}

struct pairing_drops {
	/* Ends that found no begin, by the span that they name or else the one that ended before them. */
	struct span_anomaly stray_ends;
	/* Begins past SPAN_ASYNC_LIMIT. */
	struct span_anomaly async_begins;
};

struct pairing;

struct pairing *pairing_create(const struct pairing_listener *listener);

/*
 * Closes the async spans that are still open, and frees the pairer. Close the threads' tracks with
 * pairing_close_track() before this call, and free them after it, because async tracks refer to the threads that have
 * resumed them.
 */
struct pairing_drops pairing_finish(struct pairing *pairing, uint64_t time_ns);

/* The caller owns the result, and frees it with track_free() when it has no open span and no resumed async id. */
struct track *pairing_create_thread_track(struct pairing *pairing, uint32_t pid, thread_id thread);
void track_free(struct track *track);

/*
 * These two functions take the events, and each ignores the kinds that are not its own. The first handles a thread's
 * begins, ends, frames, resumes, suspends and exit, and needs time order on that thread. The second handles async
 * begins and ends, and needs time order for each async id. EVENT_SPAN_GAP must go to both. `name` is the name of the
 * span that the event begins or ends, or 0 if the event names none.
 */
void pairing_add_on_thread(struct pairing *pairing, struct track *thread, const struct event *event, string_id name);
void pairing_add_async(struct pairing *pairing, uint32_t pid, const struct event *event, string_id name);

/* Closes every span that is open on the track as unfinished. An async track is freed too. */
void pairing_close_track(struct pairing *pairing, struct track *track, enum span_ending ending, uint64_t time_ns);

/* Returns NULL unless the async id has an open span or is resumed on some thread. */
struct track *pairing_find_async(const struct pairing *pairing, uint32_t pid, uint64_t id);

/* For iterating over the async tracks. When a track is freed, the last track takes its index. */
size_t pairing_async_count(const struct pairing *pairing);
struct track *pairing_async_at(const struct pairing *pairing, size_t index);

/* The async track that a thread works for, or NULL. */
struct track *current_async_track(const struct track *thread);
