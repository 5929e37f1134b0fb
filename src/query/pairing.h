/*
 * Pairs the begins and ends of spans, both when a recording is read and for triggers while it is made. Spans are kept
 * on tracks, one for each thread and one for each async id. The results go to the callbacks of a listener, which sees
 * properly nested spans on each track, however unbalanced the events are. query/span.h explains frames, and the pieces
 * into which they can split a span.
 *
 * The pairer knows nothing of selections or catalogs. It only compares the ids of names and sites, and passes them on.
 */
#pragma once

#include "query/track.h"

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
