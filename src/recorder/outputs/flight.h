/*
 * The flight recorder, for --flight: it keeps the most recent part of the recording, called the window, in memory. It
 * writes the window to a numbered file, called a dump, on SIGUSR1 and when a trigger finds a slow span.
 */
#pragma once

#include "recorder/outputs/output.h"
#include "system/user.h"

struct flight_settings {
	uint64_t window_ns;
	/* The window is shortened if its segments need more memory than this. */
	uint64_t memory_bytes;
	/* Rules such as "request>50ms". */
	ARRAY(const char *) triggers;
	/* The minimum time between two dumps that triggers cause. */
	uint64_t cooldown_ns;
};

/* Dumps are named after `path`, and the newest `keep_count` are kept. The final window is written to `path` itself. */
struct error *flight_output_create(const struct flight_settings *settings, const char *path, uint64_t keep_count,
                                   const struct user *user, const struct recorder_listener *listener,
                                   struct output *out);
