/*
 * A thread that drains kernel buffers: it waits until a descriptor is readable or an interval has passed, and then
 * calls a drain function. The BPF rings of the CPUs, the ring of the markers and the perf buffers all use it.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

struct drain_loop;

/*
 * `drain` handles the records that are waiting, with the loop's lock held. It returns true if it left some, and is
 * then called again after 1 ms instead of after `interval_ms`.
 */
struct drain_loop *drain_loop_create(int interval_ms, bool (*drain)(void *context), void *context);

/* Makes the thread wake up whenever `fd` becomes readable. Returns false, with errno set, on failure. */
bool drain_loop_watch(struct drain_loop *loop, int fd);

/* The epoll descriptor that the thread waits on, for a caller that adds edge-triggered descriptors itself. */
int drain_loop_epoll_fd(const struct drain_loop *loop);

/* `thread_name` must be a literal. */
struct error *drain_loop_start(struct drain_loop *loop, const char *thread_name);

/* Ends the thread, if it is running. Records may be left. */
void drain_loop_stop(struct drain_loop *loop);

/* Stops the thread first. Accepts NULL. */
void drain_loop_free(struct drain_loop *loop);

/*
 * Holds the loop's lock to the end of the block, so that another thread can drain, or touch what the drain function
 * uses. Waiters take turns, so a loop that has fallen behind cannot keep them out.
 */
#define DRAIN_SCOPE(loop)                                                                                              \
	AUTO(pthread_mutex_unlock) __attribute__((unused)) pthread_mutex_t *drain_lock = drain_loop_lock(loop)
pthread_mutex_t *drain_loop_lock(struct drain_loop *loop);
