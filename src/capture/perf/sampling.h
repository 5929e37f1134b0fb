/*
 * Opens and owns the perf events and perf buffers of a recording without BPF, and reads their records in time order.
 *
 * When the targets are processes, the events are opened on their threads, so that the kernel copies no other process's
 * stack. For a cgroup or the whole machine, the events are opened on each CPU. In both cases, all events on one CPU
 * write into one buffer, which belongs to a dummy event. This module is not thread-safe.
 */
#pragma once

#include "base/array.h"
#include "capture/options.h"
#include "capture/perf/sampled_events.h"
#include "capture/perf/samples.h"

struct perf_sampling;

/* Describes one open perf event that takes samples. */
struct opened_event {
	/* The kernel's id for the event, which its records carry in `event_id`. */
	uint64_t key;
	/* The index of the event's specification in the `specs` of struct sampled_events. */
	uint32_t source;
	/* The thread that the event was opened on, and that thread's process. Both are 0 for a per-CPU event. */
	uint32_t tid;
	uint32_t pid;
	/* The event is the second timer of a thread's clock: see random_periods_for_inheritance(). */
	bool is_second_timer;
	/* The current period, which was set at `renewed_ns`, and the weight of the samples from before that time. */
	struct random_period period;
	uint64_t renewed_ns;
	uint64_t earlier_weight;
};

/* How many events or nanoseconds a sample of that time stands for, or 0 if the sample itself says so. */
static inline uint64_t opened_event_weight(const struct opened_event *opened, uint64_t time_ns)
{
	return time_ns < opened->renewed_ns ? opened->earlier_weight : opened->period.weight;
}

/* Whether this process is allowed to sample kernel code as well as user code. */
bool perf_sampling_may_see_kernel(void);

/*
 * Prepares to sample the `chosen` events, but opens none of them yet. Unless `sees_kernel` is set, the events exclude
 * kernel code. `sink` receives notices. `sink`, `chosen` and the string `options->cgroup_path` must outlive the result.
 */
struct perf_sampling *perf_sampling_create(const struct capture_options *options, struct sink *sink,
                                           const struct sampled_events *chosen, bool sees_kernel);
void perf_sampling_free(struct perf_sampling *sampling);

/*
 * Creates the buffers. For a cgroup or the whole machine it also starts sampling; for processes, call
 * perf_sampling_add_thread() next. The buffers are added to `epoll_fd`, which becomes readable when one is a quarter
 * full.
 */
struct error *perf_sampling_open(struct perf_sampling *sampling, int epoll_fd);

/*
 * Starts to sample a thread, and the threads and processes that it creates later. With `from_exec`, sampling starts
 * only when the thread calls exec.
 */
struct error *perf_sampling_add_thread(struct perf_sampling *sampling, uint32_t pid, uint32_t tid, bool from_exec);

/*
 * Call this periodically, after reading the buffers. Per-CPU sampling is extended to CPUs that have come online, and
 * moves to a cgroup that was removed and created again. Per-thread sampling cannot cover a new CPU. Whatever was missed
 * is reported in a notice.
 */
void perf_sampling_refresh(struct perf_sampling *sampling);

/* Call this in every tick, after reading the buffers. It gives new random periods to the per-CPU events that are due.
 */
void perf_sampling_renew_periods(struct perf_sampling *sampling);

/*
 * Returns the unread records of all buffers up to `until_ns`, sorted by time. The array and the records are valid until
 * perf_sampling_release(), which gives their space back to the kernel.
 */
ARRAY(const struct perf_event_header *const) perf_sampling_peek(struct perf_sampling *sampling, uint64_t until_ns);
void perf_sampling_release(struct perf_sampling *sampling);

/* Returns the event with this kernel id, or NULL for a dummy event that only owns a buffer. */
const struct opened_event *perf_sampling_find_event(struct perf_sampling *sampling, uint64_t id);

/* Returns the attributes with which to parse the samples of an opened_event that has this `source`. */
const struct perf_event_attr *perf_sampling_attributes(const struct perf_sampling *sampling, uint32_t source);

/*
 * Disables the events, and adds a notice for each hardware event that the kernel multiplexed significantly. Returns how
 * long the sampled threads were on a CPU in all, including those that have exited. That is 0 with per-CPU events.
 */
uint64_t perf_sampling_stop(struct perf_sampling *sampling);

/*
 * Makes the kernel write its pending PERF_RECORD_LOST records, which it otherwise does only in front of the next
 * record. Call this on the main thread, after emptying the buffers, and then read them again.
 */
void perf_sampling_request_losses(struct perf_sampling *sampling);

/* Whether some buffer has been full, and the kernel has not yet reported how many records it lost as a result. */
bool perf_sampling_may_hide_loss(struct perf_sampling *sampling);
