/*
 * Runs jobs that may block for a long time, or for ever, on threads of its own. They run one at a time and in order,
 * except that a job which takes long lets the next one start on another thread. Thread-safe.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct job {
	void *context;
	/* Jobs with the same key never run at once, so whatever blocks them all takes only one thread. */
	uint64_t key;
	/* The part that may block. It can outlast the queue, and so uses only what its context owns. */
	void (*run)(void *context);
	/* Follows run(), unless the queue has been freed by then. */
	void (*finish)(void *context);
	/* Always comes last, also for a job that never ran. */
	void (*release)(void *context);
};

struct work_queue;

/* `name` is that of its threads, and must be a literal. */
struct work_queue *work_queue_create(const char *name);

/* No job runs before this. It does nothing the second time. */
struct error *work_queue_start(struct work_queue *queue);

void work_queue_add(struct work_queue *queue, struct job job);

/* It waits for a finish() that has begun, and for nothing else. Hold no lock that one takes. */
void work_queue_free(struct work_queue *queue);
