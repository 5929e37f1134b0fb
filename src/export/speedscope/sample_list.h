/* The stacks of one thread in time order. Where there are too many, one stands for all that are near it. */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

struct patch {
	/* From the start of the first slice in it to the end of the last. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* The sum of theirs. */
	uint64_t weight;
	/* The slice that stands for them: when it ended, its stack, and whether it was a wait. */
	uint64_t time_ns;
	uint32_t node;
	bool waits;
};

struct strip {
	/* An array. */
	ARRAY(struct patch) patches;
	/* How it will be written: as events where the stack changes, or else as whole stacks. */
	bool evented;
	/* What drawing it takes, in events of a shallow profile. */
	uint64_t cost;
	uint64_t last_patch_cost;
};

/* Joins it to the last patch if both together are shorter than the resolution. */
void strip_add(struct strip *strip, const struct call_tree *tree, struct patch patch, uint64_t resolution_ns);

void strip_coarsen(struct strip *strip, const struct call_tree *tree, uint64_t resolution_ns);
