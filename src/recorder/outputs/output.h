/*
 * The interface of an output: one destination for the segments of a recording, such as a file or a server. Each kind of
 * output has a module in this directory, and outputs.c drives those that the user asked for.
 *
 * Two threads call an output. The control thread is the one that polls the capture. The writer thread is the capture's
 * background thread that delivers finished bytes, and it lags behind by the time that symbolization takes.
 */
#pragma once

#include "capture/capture.h"
#include "recorder/listener.h"

/* Lets a long wait find out that the user no longer wants to wait. */
struct cancel_check {
	bool (*is_cancelled)(void *context);
	void *context;
};

/* Only `free` and `write` are required. Unless a comment names another thread, the control thread makes the call. */
struct output_type {
	void (*free)(void *state);
	/* Writer thread. Receives the next bytes of the current segment. */
	struct error *(*write)(void *state, const uint8_t *bytes, size_t size_bytes);
	/* Writer thread. The current segment is complete. Every output sees every rotation, whichever asked for it. */
	struct error *(*end_segment)(void *state, const struct session *session);
	/* Any thread, one at a time. Sees each event as it is recorded, and must be quick. */
	void (*observe)(void *state, const struct catalog *catalog, const struct event *event);
	/* The capture has started, and no bytes have been delivered yet. */
	struct error *(*start)(void *state, uint64_t now_ns);
	/* Returns a new string that tells the user what the output will do, such as "pushes as shop every 10.0 s". */
	char *(*describe)(const void *state);
	/* The user has sent SIGUSR1 to ask for a file now. */
	void (*request_file)(void *state);
	/* Returns the rotation that the output needs now. The capture makes that rotation or a stronger one. */
	enum rotation_kind (*step)(void *state, uint64_t now_ns, uint64_t last_rotation_ns);
	/* All segments have been delivered. Writes the last files and reports them to the listener. */
	struct error *(*finish)(void *state, const struct totals *totals);
	/* Called after `finish` of every output, for work that may take long and that the user can cancel. */
	struct error *(*drain)(void *state, struct cancel_check cancel);
};

/*
 * An instance of an output. The functions that create one fill this in even if they fail, so the caller always frees
 * `state`. Whatever they are given by pointer must outlive the output.
 */
struct output {
	const struct output_type *type;
	void *state;
};

/*
 * Tells the listener that the final recording is at `path`, unless that is stdout. Fails if the recording had to go to
 * another path than `wanted_path`.
 */
struct error *output_report_file(const struct recorder_listener *listener, const struct totals *totals,
                                 const char *wanted_path, const char *path, const char *size);

/* The first time in the sequence `due_ns`, `due_ns + interval_ns` and so on that is later than `now_ns`. */
static inline uint64_t next_due_ns(uint64_t due_ns, uint64_t interval_ns, uint64_t now_ns)
{
	return due_ns > now_ns ? due_ns : now_ns + interval_ns - (now_ns - due_ns) % interval_ns;
}
