/*
 * The output for --push: it sends a profile to a Pyroscope server at each interval. Profiles wait in a bounded queue
 * for a sender thread, so the recording never waits for the network.
 */
#pragma once

#include "recorder/outputs/output.h"
#include "recorder/upload.h"
#include "system/user.h"

struct push_output_settings {
	struct pyroscope_settings server;
	uint64_t interval_ns;
	/* When the queued profiles exceed this size, the oldest is dropped. */
	uint64_t queue_bytes;
	/* A profile whose catalog would be larger than this is sent in several pieces. */
	uint64_t catalog_bytes;
	bool shows_interpreter_frames;
};

/*
 * Reads the credentials with the user's rights, and removes them from the environment. If `is_only_output` is set, the
 * recording fails when every profile was dropped.
 */
struct error *push_output_create(const struct push_output_settings *settings, bool is_only_output,
                                 const struct user *user, const struct recorder_listener *listener, struct output *out);
