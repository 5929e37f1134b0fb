/* Stacks merged from the root by function name, inlined calls included. Nothing here recurses, however deep. */
#pragma once

#include "query/query.h"

/* Node 0 has no name and stands for everything. As a link, 0 means "none". A parent comes before its children. */
#define CALL_TREE_ROOT 0

struct call_node {
	string_id name;
	/* The first one seen with this name, or 0 for a node that call_tree_child() made. */
	function_id function;
	uint32_t parent;
	uint32_t depth;
	/* Set by call_tree_finish(), like `total`. Siblings are linked from the heaviest, and then by name. */
	uint32_t first_child;
	uint32_t next_sibling;
	uint64_t self;
	uint64_t total;
};

struct call_tree;

struct call_tree *call_tree_create(const struct catalog *catalog);
void call_tree_free(struct call_tree *tree);
DEFINE_CLEANUP(struct call_tree *, call_tree_free)

/* Finds or makes a node. */
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, string_id name);

/* The node of a stack's leaf, when the stack hangs below `parent`. Quick for a stack that was seen before. */
uint32_t call_tree_stack(struct call_tree *tree, uint32_t parent, stack_id stack);

void call_tree_add(struct call_tree *tree, uint32_t node, uint64_t weight);
void call_tree_finish(struct call_tree *tree);

uint32_t call_tree_count(const struct call_tree *tree);

/* Lasts until the next node is made. */
const struct call_node *call_tree_node(const struct call_tree *tree, uint32_t node);

/* The node after `node` in depth-first order, or 0 at the end. Without `descend`, its children are skipped. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend);

/* The finished tree of a query's profile. With `by_thread`, the first level is the threads' names. */
struct error *call_tree_of_query(struct query *query, bool by_thread, struct call_tree **out);
