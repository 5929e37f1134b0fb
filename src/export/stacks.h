/* Call tree helpers that are shared by the formats that draw stacks. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/slice_node.h"
#include "base/array.h"

/* The name of the frame that replaces a function's callees whose weights are too small to keep separately. */
#define NAME_SMALL_CALLS "[small calls]"

/* The lowest common ancestor of two nodes. A node counts as an ancestor of itself. */
uint32_t common_ancestor(const struct call_tree *tree, uint32_t left, uint32_t right);

/* Replaces the contents of `*path` with the nodes from the child of `ancestor` down to `node`, outermost first. */
void path_below(const struct call_tree *tree, uint32_t ancestor, uint32_t node, ARRAY(uint32_t) *path);

/* The language of the node's function. Native code and the stubs and states of a runtime have LANGUAGE_NONE. */
enum language node_language(const struct call_tree *tree, const struct catalog *catalog, uint32_t id);

/* Runs the query and returns the finished call tree of its profile, with the extra frames of slice_node(). */
struct error *tree_with_waits(struct query *query, struct call_tree **out);

/*
 * Chooses a threshold for pruning a finished tree to a size of at most `budget`. Nodes with at least the returned total
 * are kept, and the remaining children of each kept node are merged into one node. A result of 1 keeps every node that
 * has weight.
 *
 * Without `by_depth`, the size is the number of nodes. With `by_depth`, it is the number of frames in a list of whole
 * stacks: each merged node, and each kept node that has self weight, counts as its depth.
 */
uint64_t least_total_within(const struct call_tree *tree, uint64_t budget, bool by_depth);
