/*
 * The perf events and buffers of a recording without BPF. For processes, the events are on their threads, so that no
 * other process has its stack copied. For a cgroup or the whole machine, they are on each CPU. Not thread-safe.
 */
#pragma once

#include "base/array.h"
#include "capture/options.h"
#include "capture/perf/sampled_events.h"
#include "capture/perf/samples.h"

struct perf_sampling;

/* One event that was opened. */
struct opened_event {
	/* Its id, as struct record_origin has it. */
	uint64_t key;
	uint32_t source;
	/* The thread that it was opened on, and that thread's process; or 0 for an event on a CPU. */
	uint32_t tid;
	uint32_t pid;
};

/* Whether the kernel lets us sample the kernel too. */
bool perf_sampling_may_see_kernel(void);

/* `chosen` must outlive it. */
struct perf_sampling *perf_sampling_create(const struct capture_options *options, struct sink *sink,
                                           const struct sampled_events *chosen, bool sees_kernel);
void perf_sampling_free(struct perf_sampling *sampling);

/* Makes the buffers, and starts to sample a cgroup or the machine. `epoll_fd` becomes readable when one fills up. */
struct error *perf_sampling_open(struct perf_sampling *sampling, int epoll_fd);

/* Samples a thread with all that it starts; with `from_exec`, once it has called exec. */
struct error *perf_sampling_add_thread(struct perf_sampling *sampling, uint32_t pid, uint32_t tid, bool from_exec);

/* Follows CPUs that come online and a cgroup that is made anew, and says what was missed. Read the buffers first. */
void perf_sampling_refresh(struct perf_sampling *sampling);

/* An array of the records up to this time, in the order of their times. It lasts until perf_sampling_release(). */
ARRAY(const struct perf_event_header *const) perf_sampling_peek(struct perf_sampling *sampling, uint64_t until_ns);
void perf_sampling_release(struct perf_sampling *sampling);

/* NULL for the events that only own a buffer. */
const struct opened_event *perf_sampling_find_event(struct perf_sampling *sampling, uint64_t id);

const struct perf_event_attr *perf_sampling_attributes(const struct perf_sampling *sampling, uint32_t source);

/* Takes no more samples, and says which events had to share a counter. */
void perf_sampling_stop(struct perf_sampling *sampling);

/* Has the kernel write the reports of lost samples that it still owes. Call it on the main thread, with empty buffers.
 */
void perf_sampling_request_losses(struct perf_sampling *sampling);

/* Whether a buffer was full, and the kernel has not said since how much it lost. */
bool perf_sampling_may_hide_loss(struct perf_sampling *sampling);
