/*
 * The call trees of two recordings merged into one, with the change of each node. The flame graph of `spperf diff`
 * draws this tree, and the text and JSON list its changed call paths, so all three show the same changes.
 */
#pragma once

#include "analysis/call_path.h"
#include "analysis/diff/change.h"
#include "base/array.h"

/* The unscaled weights of some part of the tree. */
struct sum_pair {
	struct noisy_weight old;
	struct noisy_weight new;
};

struct diff_node {
	struct sum_pair self;
	struct sum_pair total;
	/* A system function (query/code_origin.h), or the frame that names a kind of wait. */
	bool is_system;
};

struct diff_tree {
	/* Holds only the names of the nodes. */
	struct catalog *catalog;
	/* A finished tree. Each weight is the sum of the scaled old weight and the new weight. */
	struct call_tree *tree;
	/* Indexed like the nodes of `tree`. */
	ARRAY(struct diff_node) nodes;
	double scale;
};

/* Runs both queries. Old weights are multiplied by `scale`. Call diff_tree_deinit() even after an error. */
struct error *diff_tree_init(struct diff_tree *diff, struct query *old, struct query *new, double scale);
void diff_tree_deinit(struct diff_tree *diff);

void sum_pair_add(struct sum_pair *to, const struct sum_pair *from);
struct change diff_tree_change(const struct diff_tree *diff, const struct sum_pair *sums);

struct path_change {
	uint32_t node;
	/* The change of the node with its callees, except for the callees that have a path_change of their own. */
	struct change change;
	/* There are such callees. */
	bool is_remainder;
};

/*
 * Divides the significant changes of the tree among the innermost call paths that have them. A subtree that is new, or
 * gone, counts as a whole. The largest change comes first. The caller frees the array.
 */
ARRAY(struct path_change) diff_tree_changed_paths(const struct diff_tree *diff);

/* The path from the root to the node `id`. It has no `call`. Free it with call_path_deinit(). */
struct call_path diff_tree_path(const struct diff_tree *diff, uint32_t id);
