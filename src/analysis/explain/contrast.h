/*
 * The second step of explain (see explain.h). A contrast holds what the slow instances of a span did and what the
 * typical ones did, summed side by side in one call tree. Instances that are neither slow nor typical are left out.
 *
 * A weight is in the contrast's measure, which is usually nanoseconds. Each weight is filed under a category, which
 * says what kind of time it is, and an item, which says where the time was spent.
 */
#pragma once

#include "analysis/explain/outliers.h"
#include "analysis/explain/slow_periods.h"
#include "analysis/explain/wait_chains.h"
#include "analysis/span_instance.h"
#include "base/map.h"

/* Each enum activity is a category, whose items are the nodes of the call tree. These are the other categories. */
enum {
	/* Time in which no thread worked for an async span. The item is the name of the innermost async span. */
	CATEGORY_IDLE = ACTIVITY_END,
	/*
	 * The self time of the spans inside an instance, which overlaps the other categories. The item is the name of
	 * the span.
	 */
	CATEGORY_CHILD_SPAN,
	/*
	 * The time of the other categories once more, by the wait chain to its root (see wait_chains.h). The item is an
	 * index into `chains`.
	 */
	CATEGORY_CHAIN,
	/*
	 * The same, for the short waits during which the awaited thread had no sample. These add nothing to any cause.
	 */
	CATEGORY_UNSAMPLED_CHAIN,
	/*
	 * The samples and waits of the instances and of their roots once more, by whole stack, in a recording that has
	 * frames of a language. The item is an index into `stacks`, which also has the sums.
	 */
	CATEGORY_STACK,
	CATEGORY_END,
};

/* Keys are compared as bytes, so this must have no padding. */
struct contrast_key {
	uint32_t category;
	/* A node of the call tree, a string_id or a chain, as the category says. */
	uint32_t item;
};

/* The weight of one instance under one key. The figures are as in struct weight_sum. */
struct contrast_entry {
	struct contrast_key key;
	uint32_t count;
	double weight;
	double variance;
};

struct weight_sum {
	double weight;
	/*
	 * The variance that sampling gives to `weight` (see query/sampling_noise.h). For the bytes or events of typical
	 * instances, it includes how much these differ between the instances.
	 */
	double variance;
	/* The sum of the squares of the instances' weights, from which contrast_collect() works out that difference. */
	double squares;
	/* The number of slices whose weight is an estimate. For CATEGORY_CHILD_SPAN, the number of spans. */
	double count;
};

/* The sums over all slow instances and over all typical ones. */
struct contrast_sums {
	struct weight_sum slow;
	struct weight_sum typical;
};

/* Unlike a node of the call tree, a stack has source lines. */
struct contrast_stack {
	struct contrast_stack_key {
		stack_id stack;
		uint32_t activity;
	} key;
	uint32_t node;
	struct contrast_sums sums;
};

struct slow_instance {
	uint64_t length_ns;
	bool is_lower_bound;
	/* One entry for each key that occurs in the instance. */
	ARRAY(struct contrast_entry) entries;
};

/* A wait that was going on when the recording began. */
struct early_wait {
	thread_id key;
	uint32_t node;
	/* Where the wait ends, which is also its length. */
	uint64_t end_ns;
};

struct contrast {
	const struct catalog *catalog;
	enum measure measure;
	/* Only the shape of the tree is used. The weights of its nodes are in `item_sums`. */
	struct call_tree *tree;
	/*
	 * For each category, the sums indexed by item. The sums of a node do not include its callees. Each array grows
	 * on demand, so it may have fewer elements than there are items.
	 */
	ARRAY(struct contrast_sums) item_sums[CATEGORY_END];
	MAP(struct wait_chain) chains;
	MAP(struct contrast_stack) stacks;
	uint64_t slow_count;
	/*
	 * How many of the slow instances have only a lower bound for a length, and how many of those lack their begin.
	 */
	uint64_t slow_lower_bound_count;
	uint64_t slow_early_count;
	/* If it is 0, the slow instances are compared with nothing, so all of their weight is an excess. */
	uint64_t typical_count;
	/* The total length of the slow instances, and that of the typical ones. */
	double slow_ns;
	double typical_ns;
	uint64_t shortest_slow_ns;
	/* The thread on which one of the slow instances began, and the name of their span. */
	thread_id slow_thread;
	string_id span_name;
	/* The only slow instance is the one that --pick chose. */
	bool is_picked;
	/* The span is an async span. */
	bool is_async;
	/* The span is a request or a call from a socket. */
	bool is_from_socket;
	/*
	 * The slow instances one by one, from which hits are counted. If all of them would
	 * take too much memory, only every 2nd is kept, or every 4th, and so on.
	 */
	ARRAY(struct slow_instance) kept;
	/* The few longest instances, longest first. With `is_picked`, only slow ones. */
	ARRAY(struct span_instance) slowest;
	/* When the instances ran, which is listed here to save a pass. slow_periods_finish() has not been called. */
	struct slow_periods periods;
	/* By thread. Only the selected threads are included, and none with --from. */
	MAP(struct early_wait) early_waits;
};

/*
 * Runs `query`, which must select all instances of the span `outliers->span`. Call contrast_deinit() even after an
 * error.
 */
struct error *contrast_collect(struct query *query, const struct outliers *outliers, struct contrast *out);
void contrast_deinit(struct contrast *contrast);

/* The sums of an item. The pointer is valid until the next call. */
struct contrast_sums *contrast_sums_at(struct contrast *contrast, unsigned category, uint32_t item);

/* Turns a sum over the typical instances into their mean, which is 0 if there are none. */
double contrast_typical_mean(const struct contrast *contrast, double sum);

/* The slowdown: the mean length of the slow instances minus that of the typical ones. There must be a slow one. */
double contrast_slowdown_ns(const struct contrast *contrast);

/* The excess: the mean weight in a slow instance minus that in a typical one. It may be negative. */
double contrast_excess(const struct contrast *contrast, const struct contrast_sums *sums);

/* The sums over all items of a category. */
struct contrast_sums contrast_total(const struct contrast *contrast, unsigned category);

/*
 * Indexed by node, with its callees and in all activities: the weight of the typical instances, and that of the slow
 * and typical ones together.
 */
struct subtree_weights {
	double *typical;
	double *all;
};

struct subtree_weights contrast_subtree_weights(const struct contrast *contrast);
void subtree_weights_deinit(struct subtree_weights *weights);

/* Whether typical instances spend a notable share of their weight in the node and its callees. */
bool subtree_is_common(const struct subtree_weights *weights, uint32_t node);

/* Whether nearly all weight of all instances lies below the node, as it does for the functions around the span. */
bool subtree_encloses_span(const struct subtree_weights *weights, uint32_t node);

/* Adds `other` to `sums` if `sign` is 1, and subtracts it if `sign` is -1. */
void contrast_sums_add(struct contrast_sums *sums, const struct contrast_sums *other, double sign);
