/*
 * The liveness thread is an idle thread of the recorder that exits when the recording ends. It lets a launched command
 * find out whether the recording is still running.
 *
 * The command gets the thread's id in the environment variable SPPERF_RECORDER. When it loads a module with markers,
 * the module's constructor waits for the recorder to attach, but only while this thread exists. The recorder's process
 * id would not serve, because the process stays alive after the recording, to wait for the command to exit.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

#include "base/error.h"

struct liveness_thread {
	/* The kernel's id for the thread, or 0 if it has not been started. */
	uint32_t id;
	pthread_t thread;
	sem_t started;
	sem_t stopped;
};

/* Starts the thread, and returns once `id` is set. The struct must start as all zeros, and must not move afterwards. */
struct error *liveness_thread_start(struct liveness_thread *liveness_thread);

/* Ends the thread and waits for it to exit. Does nothing if it was never started. Call this at most once. */
void liveness_thread_stop(struct liveness_thread *liveness_thread);
