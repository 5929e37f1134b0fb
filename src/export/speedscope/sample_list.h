/*
 * The samples and waits of one thread, in time order. To bound the list's size, the slices that fall within one
 * resolution's length of time are merged into one sample, which has their total weight and the stack of one of them.
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

/* One slice of the query, or several consecutive slices. */
struct merged_sample {
	/* The start of the first slice, and the end of the last. */
	uint64_t start_ns;
	uint64_t end_ns;
	/* The sum of the slices' weights. */
	uint64_t weight;
	/* The slice that was chosen to represent the others: its end time, its stack, and whether it is a wait. */
	uint64_t time_ns;
	uint32_t node;
	bool is_wait;
};

struct sample_list {
	ARRAY(struct merged_sample) samples;
	/* Whether the list will be written as an evented profile rather than a sampled one, which changes its cost. */
	bool evented;
	/*
	 * An estimate of speedscope's time to import the list, and the last sample's part of that estimate. The unit is
	 * one event of a shallow evented profile.
	 */
	uint64_t cost;
	uint64_t last_sample_cost;
};

/* Appends `sample`, or merges it into the last sample if the two together cover less time than `resolution_ns`. */
void sample_list_add(struct sample_list *list, const struct call_tree *tree, struct merged_sample sample,
                     uint64_t resolution_ns);

/* Rebuilds the list by adding its samples again at this coarser resolution. */
void sample_list_coarsen(struct sample_list *list, const struct call_tree *tree, uint64_t resolution_ns);
