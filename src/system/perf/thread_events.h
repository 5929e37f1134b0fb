/*
 * One perf event on chosen threads and on all that they start, which needs no privileges. The kernel allows such an
 * event a buffer only if it is bound to a CPU, so each thread gets one for each CPU, and they share that CPU's buffer.
 */
#pragma once

#include "base/array.h"
#include "system/perf/perf_event.h"

struct thread_buffer {
	uint32_t cpu;
	int fd;
	struct perf_buffer_map map;
};

/* Starts as all zeros. */
struct thread_events {
	/* Arrays. */
	ARRAY(struct thread_buffer) buffers;
	ARRAY(int) fds;
};

/*
 * Makes the buffers, as large as the limit on locked memory allows, up to `size_bytes`. Each belongs to an event with
 * the attributes `owner` on our main thread, so that it does not depend on any thread of the target. Once one holds
 * `owner.wakeup_watermark` bytes, or a quarter of its size, `epoll_fd` becomes readable.
 */
struct error *thread_events_init(struct thread_events *set, struct perf_event_attr owner, size_t size_bytes,
                                 int epoll_fd);

/*
 * A thread that has ended is no error. The CPUs whose PMU lacks the event are left out, and added to the array
 * `*unsupported_cpus`.
 */
struct error *thread_events_add(struct thread_events *set, struct perf_event_attr attributes, uint32_t tid,
                                ARRAY(uint32_t) *unsupported_cpus);

void thread_events_deinit(struct thread_events *set);
