/*
 * An idle thread that ends with the recording. A launched command is given its id in SPPERF_RECORDER, and its modules
 * wait for the recorder only while it exists. The process would not do: it outlasts the recording to await the command.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

#include "base/error.h"

struct beacon {
	/* 0 unless it was started. */
	uint32_t id;
	pthread_t thread;
	sem_t started;
	sem_t stopped;
};

struct error *beacon_start(struct beacon *beacon);

/* Does nothing to one that was not started. */
void beacon_stop(struct beacon *beacon);
