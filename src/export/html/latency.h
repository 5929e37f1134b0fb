/*
 * The latency histograms of the HTML report. Each span name has a histogram of its instances' durations, and each bin
 * has the profile of the instances that fall into it.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/tables/span_table.h"
#include "base/map.h"

/* The weight of one node of the page's call tree. */
struct node_weight {
	uint32_t key;
	uint64_t value;
};

struct latency_bin {
	/* The shortest duration in the bin. The bin ends where the next bin starts. */
	uint64_t start_ns;
	/* The number of span instances in the bin, and the self weights of the stacks inside those instances. */
	uint64_t count;
	MAP(struct node_weight) weights;
};

/*
 * Returns empty bins that cover the durations of `row`, for which span_row_has_lengths() must be true. The bins have
 * equal widths on a logarithmic scale, and one of them starts at the 95th percentile. The last element is not a real
 * bin: it only marks the end of the previous one.
 */
ARRAY(struct latency_bin) latency_bins_for(const struct span_row *row);
void latency_bins_free(ARRAY(struct latency_bin) bins);

/* The inputs and outputs of latency_fill(). */
struct latency_pass {
	struct query *query;
	/*
	 * The result of tree_with_waits() for `query`, and for each of its nodes the key to use in a bin's `weights`.
	 */
	struct call_tree *tree;
	const uint32_t *keys;
	/* Indexed by the string id of a span name: the bins for that name, or NULL if it gets no histogram. */
	ARRAY(struct latency_bin) *bins;
	/* Indexed in the same way: the shortest of the row's `lower_bounds`, or UINT64_MAX if it has none. */
	uint64_t *least_bounds_ns;
};

/* Runs the query, and adds each instance that counts in the percentiles, with its stacks, to the bin of its length. */
struct error *latency_fill(const struct latency_pass *pass);
