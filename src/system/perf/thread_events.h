/*
 * A perf event on chosen threads, which the threads and processes that they start inherit. This needs no privileges.
 * The kernel allows an inherited event to have a buffer only if the event is bound to a CPU. Each thread therefore gets
 * one event for each CPU, and all events on a CPU write to one shared buffer.
 */
#pragma once

#include "base/array.h"
#include "system/perf/perf_event.h"

struct thread_buffer {
	uint32_t cpu;
	int fd;
	struct perf_buffer_map map;
};

/* Initialize this to all zeros. */
struct thread_events {
	/* One buffer for each CPU, and the descriptors of all the threads' events. */
	ARRAY(struct thread_buffer) buffers;
	ARRAY(int) fds;
};

/*
 * Creates the buffers. Each has `size_bytes`, or less if the limit on locked memory requires that. Each buffer belongs
 * to an event with the attributes `owner` on spperf's main thread, so that it outlives any thread of the target.
 * `epoll_fd` becomes readable once a buffer holds `owner.wakeup_watermark` bytes or is a quarter full.
 */
struct error *thread_events_init(struct thread_events *set, struct perf_event_attr owner, size_t size_bytes,
                                 int epoll_fd);

/*
 * Opens the event for thread `tid` on every CPU. It is not an error if the thread has exited. A CPU whose PMU lacks the
 * event is skipped, and appended to `*unsupported_cpus`.
 */
struct error *thread_events_add(struct thread_events *set, struct perf_event_attr attributes, uint32_t tid,
                                ARRAY(uint32_t) *unsupported_cpus);

void thread_events_deinit(struct thread_events *set);
