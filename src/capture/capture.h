/*
 * One recording of live processes. It creates the event sources, and connects them to the ingest pipeline.
 *
 * Background threads drain the kernel's buffers, unwind, symbolize and write, while the caller's thread keeps calling
 * capture_poll(). All functions here belong to that one thread, and are called in the order in which they appear.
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
 * Checks the options against this machine, and loads the BPF programs. Nothing is attached to a target yet. If BPF
 * cannot be used, perf_event alone takes the samples, and any option that needs BPF is an error.
 */
struct error *capture_create(const struct capture_options *options, const struct sink_output *output,
                             struct capture **out);

/* Why the capture does not use BPF. The cause is REFUSAL_NONE if it does use BPF. */
const struct bpf_refusal *capture_bpf_refusal(const struct capture *capture);

/* For `doctor`: tests that the loaded programs can be attached to uprobes. The capture must use BPF. */
struct error *capture_try_uprobes(struct capture *capture, uint32_t pid);

/* Returns "NAME=VALUE" strings for the environment of a launched command. Free them with strings_free(). */
ARRAY(char *) capture_launch_variables(struct capture *capture);

/*
 * Attaches to the targets. `pids` is empty for a cgroup or the whole machine. With `is_launch` it holds one child of
 * this process, which is recorded from its exec on.
 */
struct error *capture_attach(struct capture *capture, ARRAY(const uint32_t) pids, bool is_launch);

/* Starts recording. `target` describes what is recorded. Nothing is written before the next capture_poll(). */
void capture_start(struct capture *capture, const char *target);

/*
 * Waits up to `timeout_ns`, and at most 0.1 s, for one of the `watched` descriptors or for work of its own, and then
 * does the work that is due. It may also be called before capture_start(). It fails if the output has failed.
 */
struct error *capture_poll(struct capture *capture, struct pollfd *watched, size_t count, uint64_t timeout_ns);

/* How to end a segment. Each kind also does all that the kinds before it do. */
enum rotation_kind {
	ROTATE_NONE,
	/* Ends the segment and starts the next, with no gap. A wait goes whole into the segment in which it ends. */
	ROTATE_SEGMENT,
	/* Splits the waits that are in progress, so that the segments so far account for all of their time. */
	ROTATE_PROFILE,
	/* Marks the old segment as having ended cleanly, so that it can be the last of a file. */
	ROTATE_FILE,
};

void capture_rotate(struct capture *capture, enum rotation_kind kind);

/* Stops recording. The output is completed in the background. */
void capture_stop(struct capture *capture);

/* Removes every probe from the kernel and from the targets. */
void capture_detach(struct capture *capture);

/*
 * Waits up to `timeout_ns` for the output. Returns the share of symbolization that is done, or 1 once all is written.
 */
double capture_await_output(struct capture *capture, uint64_t timeout_ns);

/*
 * Completes the output without symbolizing the addresses that are still waiting for it. The reading of a file's symbols
 * cannot be interrupted, so the capture must not be freed after this: the process has to end with _exit().
 */
void capture_skip_symbolization(struct capture *capture);

/* Returns a new error that says why the output is incomplete, or NULL. */
struct error *capture_output_error(struct capture *capture);

/* The totals of the whole run so far. Call totals_deinit() on them. */
void capture_totals(struct capture *capture, struct totals *totals);

void capture_free(struct capture *capture);
DEFINE_CLEANUP(struct capture *, capture_free)
