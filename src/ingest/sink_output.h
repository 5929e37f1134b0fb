/* Where a recording goes: the callbacks through which the caller of a capture receives it. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/session.h"

/*
 * A recording arrives as a series of segments. The file header (recording/writer.h) followed by any of them is a valid
 * recording. write() and end_segment() are called from one thread at a time, and never again after either has failed.
 */
struct sink_output {
	void *context;
	/* Receives the next bytes of the oldest segment that has not ended. */
	struct error *(*write)(void *context, const uint8_t *bytes, size_t size_bytes);
	/* Optional. The oldest segment has been written in full, with its symbols. */
	struct error *(*end_segment)(void *context, const struct session *session);
	/*
	 * Optional. Sees each event as it is added. It is called on any thread under the sink's lock, so it must be
	 * quick.
	 */
	void (*observe)(void *context, const struct catalog *catalog, const struct event *event);
	/* Receives each notice for the user, on any thread. */
	void (*notify)(void *notify_context, const char *text);
	void *notify_context;
};
