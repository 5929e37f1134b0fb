/*
 * Pairs the begins and ends of spans, both when a recording is read and for triggers while it is made. Spans are kept
 * on tracks, one for each thread and one for each async id. The results go to the callbacks of a listener, which sees
 * properly nested spans on each track, however unbalanced the events are. query/span.h explains frames, and the pieces
 * into which they can split a span.
 *
 * The pairer knows nothing of selections or catalogs. It only compares the ids of names and sites, and passes them on.
 */
#pragma once

#include "base/array.h"
#include "model/event.h"
#include "query/span.h"

/* Why a span ended. */
enum span_ending {
	/* The span's own end event. All other endings leave the span unfinished. */
	ENDING_MARKED,
	/* The recording ended. */
	ENDING_RECORDING,
	/* The span's thread exited or called exec. For an async span, its process did. */
	ENDING_THREAD_EXIT,
	/* Span events were lost while the span was open. */
	ENDING_GAP,
	/*
	 * The span was abandoned, as by a longjmp: an enclosing span ended, or the recorder found that its end was
	 * skipped.
	 */
	ENDING_JUMPED_OVER,
	/* The span was closed to stay within SPAN_DEPTH_LIMIT. */
	ENDING_TOO_DEEP,
	ENDING_END
};

struct open_span {
	/*
	 * The pairer sets the members that identify the span, `origin_ns` and the flags. The listener sets the times of
	 * the piece, `depth`, `parent` and `async`.
	 */
	struct span span;
	/* Set just before the listener's `closing` is called. */
	enum span_ending ending;
	/* How many spans inside this one were closed at the depth limit, and still have their end events to come. */
	uint64_t evicted;
	/* A Bloom filter of the names from the outermost span to this one, which avoids most searches for recursion. */
	uint64_t name_bits;
	/* An EVENT_SPAN_FUNCTION_LEFT has named this span, so only its own end event can show that it was still
	 * running. */
	bool has_left_function;
	/*
	 * Set just before `closing`. If the recorder found only afterwards that the span had lost its end, this is the
	 * time of the last sign that the span was running. Otherwise it is the time of the closing.
	 */
	uint64_t last_seen_ns;
	/* For the listener to use. The pairer only sets it to false when the span begins. */
	bool was_shown;
};

/*
 * For a span that is being closed: whether it was still open when the recording ended or its thread exited, so that
 * its length so far is a lower bound of its duration. A span that lost its end may have been much shorter than it
 * seems. So may the last frame of a thread that exits, which includes whatever the thread did after its main loop.
 */
static inline bool span_was_still_open(const struct open_span *open)
{
	if (open->span.flags & SPAN_CONTINUES)
		return false;
	return open->ending == ENDING_RECORDING ||
	       (open->ending == ENDING_THREAD_EXIT && !(open->span.flags & SPAN_FRAME));
}

/* The open spans of one thread or of one async id. */
struct track {
	bool is_async;
	uint32_t pid;
	/* The track's thread. For an async track, the thread whose event first used the id. */
	thread_id thread;
	/* The async id, or 0 for a thread's track. */
	uint64_t id;
	/* Outermost first. */
	ARRAY(struct open_span *) open;
	/*
	 * For a thread's track: the async tracks that the thread has resumed. The thread is working for the last of
	 * them.
	 */
	ARRAY(struct track *) resumed;
	/* For an async track: the tracks of the threads that have resumed it. */
	ARRAY(struct track *) workers;
	/* The name of the span that ended last, or 0 if none has since the track was created or closed. */
	string_id last_ended;
	/* The time of the latest span event, not counting the ends that only report an abandoned span. */
	uint64_t last_seen_ns;
	/* pairing_abandon_early() has been called since that event, so such ends have already had their effect. */
	bool was_abandoned_early;
	/*
	 * An end without a begin can only mean that its span began before the recording. The owner of the track sets
	 * this for a thread that is older than the recording. The pairer clears it once events are lost or do not pair
	 * up.
	 */
	bool may_be_in_earlier_span;
	/*
	 * While that is set: the sites whose spans have been closed by an end that names no site. Such an end may have
	 * been one too many, and then the span's own end follows without a begin.
	 */
	ARRAY(site_id) sites_ended_unnamed;
	/* The listener's own state for this track: `state_bytes` bytes, which start as zeros. */
	_Alignas(max_align_t) char state[];
};

/* `opened` and `closing` are required. The other callbacks may be NULL. */
struct pairing_listener {
	void *context;
	size_t state_bytes;
	/* Called for a new track, before any other callback for it. */
	void (*created)(void *context, struct track *track);
	/* Called before and after a span is pushed onto `track->open`. */
	void (*opening)(void *context, struct track *track, uint64_t time_ns);
	void (*opened)(void *context, struct track *track, uint64_t time_ns);
	/*
	 * Called before the innermost span is popped. If that span has SPAN_CONTINUES, it is about to be pushed again.
	 */
	void (*closing)(void *context, struct track *track, uint64_t time_ns);
	/* Called for an end that names its site and has no begin, while the track has `may_be_in_earlier_span`. */
	void (*ended_earlier_span)(void *context, struct track *thread, const struct event *end, string_id name);
	/* Called when a thread starts working for another async track. `from` and `to` may each be NULL. */
	void (*switched)(void *context, struct track *thread, struct track *from, struct track *to, uint64_t time_ns);
};

/* How often something went wrong with spans, and the name of the first span that it happened to. */
struct span_anomaly {
	uint64_t count;
	string_id name;
};

static inline void anomaly_add(struct span_anomaly *anomaly, string_id name)
{
	if (!anomaly->count++)
		anomaly->name = name;
}

/* The events that the pairer could not use. */
struct pairing_drops {
	/* Ends that had no begin. The name is that of the end's site, or else of the span that ended before it. */
	struct span_anomaly stray_ends;
	/* Async begins that were dropped because SPAN_ASYNC_LIMIT ids were already open. */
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
 * begins and ends, and needs time order for each async id. EVENT_SPAN_GAP and EVENT_THREAD_EXIT must go to both. `name`
 * is the name of the span that the event begins or ends, or 0 if the event names none.
 */
void pairing_add_on_thread(struct pairing *pairing, struct track *thread, const struct event *event, string_id name);
void pairing_add_async(struct pairing *pairing, uint32_t pid, const struct event *event, string_id name);

/* Closes every span that is open on the track as unfinished. An async track is freed too. */
void pairing_close_track(struct pairing *pairing, struct track *track, enum span_ending ending, uint64_t time_ns);

/*
 * Abandons a thread's innermost span, other than a frame, ahead of the event that would do so. A reader that has gone
 * through the events before calls this at the span's `last_seen_ns`, so that the span gets none of the time after it.
 */
void pairing_abandon_early(struct pairing *pairing, struct track *thread, uint64_t time_ns);

/* Returns NULL unless the async id has an open span or is resumed on some thread. */
struct track *pairing_find_async(const struct pairing *pairing, uint32_t pid, uint64_t id);

/* For iterating over the async tracks. When a track is freed, the last track takes its index. */
size_t pairing_async_count(const struct pairing *pairing);
struct track *pairing_async_at(const struct pairing *pairing, size_t index);

/* The async track that a thread is working for, or NULL. */
struct track *current_async_track(const struct track *thread);
