/*
 * Runs jobs that may block for a long time, or for ever, on background threads. Jobs normally run one at a time and in
 * order. When a job has run for a few milliseconds, the next one starts on another thread. Thread-safe.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct job {
	void *context;
	/* Jobs with the same key never run concurrently, so a cause that blocks all of them ties up only one thread. */
	uint64_t key;
	/*
	 * The work that may block. It may still be running after the queue is freed, so it must use only what `context`
	 * owns.
	 */
	void (*run)(void *context);
	/* Called after run(), unless the queue has been freed by then. Calls of finish() never overlap. */
	void (*finish)(void *context);
	/* Frees `context`. It is always called last, even for a job that never ran. */
	void (*release)(void *context);
};

struct work_queue;

/* `name` becomes the name of the queue's threads. It must be a string literal, because they can outlive the queue. */
struct work_queue *work_queue_create(const char *name);

/* Starts the first thread. Jobs that were added earlier wait until then. A second call does nothing. */
struct error *work_queue_start(struct work_queue *queue);

void work_queue_add(struct work_queue *queue, struct job job);

/*
 * Cancels the jobs that have not started. Waits for a finish() that is in progress, but not for a run(). The caller
 * must not hold any lock that a finish() takes.
 */
void work_queue_free(struct work_queue *queue);
