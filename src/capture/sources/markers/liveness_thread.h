/*
 * An idle thread that ends with the recording. A launched command is given its id in SPPERF_RECORDER, and its modules
 * wait for the recorder only while it exists. The process would not do: it outlasts the recording to await the command.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

#include "base/error.h"

struct liveness_thread {
	/* 0 unless it was started. */
	uint32_t id;
	pthread_t thread;
	sem_t started;
	sem_t stopped;
};

struct error *liveness_thread_start(struct liveness_thread *liveness_thread);

/* Does nothing to one that was not started. */
void liveness_thread_stop(struct liveness_thread *liveness_thread);
