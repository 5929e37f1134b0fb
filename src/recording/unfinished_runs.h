/* The runs of the recorder whose end is missing from a recording, as after SIGKILL. */
#pragma once

#include "base/array.h"
#include "model/catalog.h"

struct recording;

struct unfinished_run {
	/* On the recording's axis. Its events lie from the one to the other, both included. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* An array, in which a thread may occur more than once. */
	ARRAY(thread_id) threads;
};

/* An array in the order of their ends, or NULL if there are none. */
ARRAY(struct unfinished_run) unfinished_runs_find(const struct recording *recording);
void unfinished_runs_free(ARRAY(struct unfinished_run) runs);
