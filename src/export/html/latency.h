/* For a span name: a histogram of its instances' lengths, and what happened inside the instances of each bin. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/tables/span_table.h"
#include "base/map.h"

/* A map. */
struct node_weight {
	uint32_t key;
	uint64_t value;
};

struct latency_bin {
	/* It ends where the next one starts. */
	uint64_t start_ns;
	uint64_t count;
	MAP(struct node_weight) weights;
};

/*
 * An array of empty bins for a row with lengths, of equal width on a logarithmic scale. One of them starts at the 95th
 * percentile. The last only marks the end of the one before.
 */
ARRAY(struct latency_bin) latency_bins_for(const struct span_row *row);
void latency_bins_free(ARRAY(struct latency_bin) bins);

struct latency_pass {
	struct query *query;
	/* From tree_with_waits(), and for each of its nodes the key to file its weight under. */
	struct call_tree *tree;
	const uint32_t *keys;
	/* By string id: the bins of the spans with that name, or NULL. */
	ARRAY(struct latency_bin) *bins;
};

struct error *latency_fill(const struct latency_pass *pass);
