/* How much has been recorded. */
#pragma once

#include "base/array.h"
#include "model/session.h"

struct totals {
	/* From the start of the first segment, with the losses of all. */
	struct session session;
	uint64_t samples;
	uint64_t complete_samples;
	uint64_t spans;
	uint64_t waits;
	uint64_t allocations;
	uint64_t written_bytes;
	/* An array of the paths of the sampled modules in which some code had no name. */
	ARRAY(char *) unnamed_modules;
};

static inline void totals_deinit(struct totals *totals)
{
	strings_free(totals->unnamed_modules);
}
