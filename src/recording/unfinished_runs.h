/*
 * Finds the runs of the recorder whose end is missing from a recording, as when the recorder was killed with SIGKILL.
 */
#pragma once

#include "base/array.h"
#include "model/catalog.h"

struct recording;

struct unfinished_run {
	/* On the recording's time axis. The run's events lie from `start_ns` to `end_ns`, both included. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* The run's threads. A thread may be listed more than once. */
	ARRAY(thread_id) threads;
};

/* Returns the unfinished runs, sorted by their end times, or NULL if there are none. */
ARRAY(struct unfinished_run) unfinished_runs_find(const struct recording *recording);
void unfinished_runs_free(ARRAY(struct unfinished_run) runs);
