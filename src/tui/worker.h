/*
 * Keeps the last seconds of a capture in memory, and analyses them on a worker thread, so that `top` stays responsive
 * to keys. It also collects the capture's notices.
 */
#pragma once

#include "capture/options.h"
#include "tui/window.h"

struct top_worker;

/* Starts the thread. The window is shortened if keeping and analysing it would take more than about `memory_bytes`. */
struct error *top_worker_create(uint64_t window_ns, uint64_t memory_bytes, bool shows_interpreter_frames,
                                struct top_worker **out);

/* Free the capture first, because its threads call the worker. */
void top_worker_free(struct top_worker *worker);
DEFINE_CLEANUP(struct top_worker *, top_worker_free)

/*
 * The callbacks through which a capture delivers its segments and notices. Every rotation of that capture must be a
 * ROTATE_FILE, because the user may save any window as a recording.
 */
struct sink_output top_worker_sink(struct top_worker *worker);

/*
 * Analyses later windows with this filter. If `paused` is not NULL, the worker analyses that window once more with the
 * new filter, and then produces no others until the next call.
 */
void top_worker_set_filter(struct top_worker *worker, const struct top_filter *filter, const struct top_window *paused);

/* Returns the newest analysed window, which the caller frees, or NULL if there is no new one since the last call. */
struct top_window *top_worker_take_window(struct top_worker *worker);

/*
 * Returns the capture's notice with this index, or NULL if there are not so many yet. It lives as long as the worker.
 */
const char *top_worker_notice(struct top_worker *worker, size_t index);
