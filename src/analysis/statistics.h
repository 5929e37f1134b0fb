/* How much of everything a selection holds. */
#pragma once

#include "base/array.h"
#include "query/query.h"

struct module_use {
	module_id module;
	/* Samples, waits and allocations with the module anywhere in their stack. */
	uint64_t stacks;
};

struct statistics {
	uint64_t samples;
	uint64_t complete_stacks;
	uint64_t source_samples[SESSION_SOURCE_LIMIT];
	uint64_t user_ns;
	uint64_t kernel_ns;
	uint64_t waits;
	uint64_t allocations;
	uint64_t spans;
	uint64_t marks;
	uint64_t counter_values;
	/* Those that have any of the above. */
	uint64_t threads;
	uint64_t processes;
	/* What `stacks` of a module is a share of. */
	uint64_t stacks;
	/* An array of the modules that occur, the most used first. */
	ARRAY(struct module_use) modules;
};

/* Call statistics_deinit() even after an error. */
struct error *statistics_collect(struct query *query, struct statistics *statistics);
void statistics_deinit(struct statistics *statistics);
