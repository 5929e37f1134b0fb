/*
 * One run of the recorder. Background threads drain the kernel's rings, unwind, symbolize and write; the caller's
 * thread keeps calling capture_poll(). The calls below belong to that one thread, in the order in which they stand.
 */
#pragma once

#include <poll.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "capture/bpf/refusal.h"
#include "capture/options.h"
#include "ingest/totals.h"

struct capture;

/*
 * Checks the options against this machine, and loads what the kernel needs. Nothing is attached to a target yet. Where
 * BPF cannot be used, perf_event alone takes the samples, and an option that needs BPF is an error.
 */
struct error *capture_create(const struct capture_options *options, const struct sink_output *output,
                             struct capture **out);

/* Why the capture does without BPF. The cause is REFUSAL_NONE if it does not. */
const struct bpf_refusal *capture_bpf_refusal(const struct capture *capture);

/* As collector_try_uprobes(), for a capture that has BPF. */
struct error *capture_try_uprobes(struct capture *capture, uint32_t pid);

/* "NAME=VALUE" for the environment of a command that is launched, as an array for strings_free(). */
ARRAY(char *) capture_launch_variables(struct capture *capture);

/*
 * `pids` is an array, and empty for a cgroup or the whole machine. With `is_launch`, it holds one child of ours, which
 * counts from its exec on.
 */
struct error *capture_attach(struct capture *capture, ARRAY(const uint32_t) pids, bool is_launch);

/* The time axis begins. `target` describes what is recorded. Nothing is written before the next capture_poll(). */
struct error *capture_start(struct capture *capture, const char *target);

/*
 * Does the work that is due, and waits up to `timeout_ns`, and at most a tenth of a second, for more or for one of the
 * caller's descriptors. It may also be called before the start. Fails if the output has.
 */
struct error *capture_poll(struct capture *capture, struct pollfd *watched, size_t count, uint64_t timeout_ns);

/* Each does all that the one before does. */
enum rotation_kind {
	ROTATE_NONE,
	/* Ends a segment and begins the next, with no gap. A wait goes whole into the segment in which it ends. */
	ROTATE_SEGMENT,
	/* The waits that are going on are split, so that the segments so far account for all of their time. */
	ROTATE_PROFILE,
	/* The old segment says that it ended cleanly, as the last of a run does. */
	ROTATE_FILE,
};

void capture_rotate(struct capture *capture, enum rotation_kind cut);

/* Stops recording. The output is completed in the background. */
void capture_stop(struct capture *capture);

/* Takes every probe out of the kernel and the targets. */
void capture_detach(struct capture *capture);

/* Waits up to `timeout_ns` for the output. Returns the share of the symbolizing that is done; 1 once the output is
 * whole. */
double capture_await_output(struct capture *capture, uint64_t timeout_ns);

/*
 * Has the output completed with the names that there are so far. The reading of a file's symbols cannot be interrupted,
 * so the capture must not be freed after this: the process has to end with _exit().
 */
void capture_skip_names(struct capture *capture);

/* Why the output is not whole, or NULL. */
struct error *capture_output_error(struct capture *capture);

/* Of the whole run so far. Call totals_deinit() on it. */
void capture_totals(struct capture *capture, struct totals *totals);

void capture_free(struct capture *capture);
DEFINE_CLEANUP(struct capture *, capture_free)
