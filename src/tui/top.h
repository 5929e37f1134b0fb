/* The main loop of `top`: it draws the screen, handles keys, and refreshes the window at each interval. */
#pragma once

#include "recording/backlog.h"
#include "tui/worker.h"

enum top_event {
	TOP_EVENT_NONE,
	/* The recording has ended. */
	TOP_EVENT_END,
	/* A signal asks to save the window. */
	TOP_EVENT_SAVE,
};

/* The running recording that `top` shows. The command implements the callbacks, all of which are required. */
struct top_recording {
	/* Describes what is recorded, for the title line. */
	const char *target;
	void *context;
	/* Records for at most `timeout_ns`. Returns early if there is an event, or if `input_fd` becomes readable. */
	struct error *(*step)(void *context, int input_fd, uint64_t timeout_ns, enum top_event *event);
	/* Ends the current segment, so that the worker receives it. */
	void (*rotate)(void *context);
	/* Writes these segments to a new file. `*path` stays valid until the next call. */
	struct error *(*save)(void *context, const struct backlog_part *segments, const char **path);
};

/*
 * Runs until the user quits, the recording ends or the terminal hangs up, and sets `*has_user_quit` in the first case.
 * The screen must be open, and the recording must deliver its segments to `worker`.
 */
struct error *top_run(const struct top_recording *recording, struct top_worker *worker, uint64_t interval_ns,
                      bool *has_user_quit);
