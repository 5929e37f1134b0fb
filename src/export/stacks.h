/* What the formats that draw stacks do with a call tree. */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

/* Stands for the calls that were too light to keep. */
#define NAME_SMALL_CALLS "[small calls]"

/* The deepest node that is `left` or above it, and also `right` or above it. */
uint32_t common_ancestor(const struct call_tree *tree, uint32_t left, uint32_t right);

/* Replaces the array `*path` with the nodes from just below `ancestor` down to `node`. */
void path_below(const struct call_tree *tree, uint32_t ancestor, uint32_t node, ARRAY(uint32_t) *path);

/* The node of a slice's stack below `parent`. A wait gets one more frame, which says what it waited for. */
uint32_t slice_node(struct call_tree *tree, struct catalog *catalog, uint32_t parent, const struct slice *slice);

/* The finished tree of a query's profile, made of such nodes. */
struct error *tree_with_waits(struct query *query, struct call_tree **out);

/*
 * The least total that a node of a finished tree must have, so that those which have it cost at most `budget`. A node
 * costs 1, or with `by_depth` what listing its stacks would: its depth for its own weight and for its lighter calls.
 */
uint64_t least_total_within(const struct call_tree *tree, uint64_t budget, bool by_depth);
