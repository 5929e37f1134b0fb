/* Keeps the last seconds of a capture, and analyses them on a thread of its own, so that keys never wait for that. */
#pragma once

#include "capture/options.h"
#include "tui/window.h"

struct feed;

/* The window is shortened as far as it must be to be kept and analysed in about `memory_bytes`. */
struct error *feed_create(uint64_t window_ns, uint64_t memory_bytes, struct feed **out);

/* After the capture has been freed. */
void feed_free(struct feed *feed);
DEFINE_CLEANUP(struct feed *, feed_free)

/* Each cut must end a file, since any window may be saved. */
struct sink_output feed_output(struct feed *feed);

/* Later snapshots have this focus. With `frozen`, there is just one more, of that window. */
void feed_aim(struct feed *feed, const struct focus *focus, const struct snapshot *frozen);

/* The newest snapshot, for the caller to free, or NULL if none has been made since the last call. */
struct snapshot *feed_take(struct feed *feed);

/* The oldest of the capture's notices that was not yet taken, as a new string; or NULL. */
char *feed_take_notice(struct feed *feed);
