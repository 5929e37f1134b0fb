#include "export/stacks.h"

#include "base/array.h"
#include "query/function_language.h"
#include "recording/reader.h"

uint32_t common_ancestor(const struct call_tree *tree, uint32_t left, uint32_t right)
{
	/* A parent has a lower index than its children, so the higher index is never the ancestor of the lower. */
	while (left != right) {
		if (left > right)
			left = call_tree_node(tree, left)->parent;
		else
			right = call_tree_node(tree, right)->parent;
	}
	return left;
}

void path_below(const struct call_tree *tree, uint32_t ancestor, uint32_t node, ARRAY(uint32_t) *path)
{
	size_t length = call_tree_node(tree, node)->depth - call_tree_node(tree, ancestor)->depth;
	arrsetlen(*path, length);
	for (; length; node = call_tree_node(tree, node)->parent)
		(*path)[--length] = node;
}

enum language node_language(const struct call_tree *tree, const struct catalog *catalog, uint32_t id)
{
	const struct call_node *node = call_tree_node(tree, id);
	bool is_stub = *catalog_string(catalog, node->name) == '[' && !catalog_function(catalog, node->function)->file;
	return is_stub ? LANGUAGE_NONE : function_language(catalog, node->function);
}

struct wait_tree_builder {
	struct call_tree *tree;
	struct catalog *catalog;
};

static void add_slice(void *context, const struct profile_slice *slice)
{
	struct wait_tree_builder *builder = context;
	call_tree_add(builder->tree, slice_node(builder->tree, builder->catalog, CALL_TREE_ROOT, slice), slice->weight);
}

struct error *tree_with_waits(struct query *query, struct call_tree **out)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(query_catalog(query));
	struct wait_tree_builder builder = { tree, recording_catalog(query_recording(query)) };
	TRY(query_run(query, &(struct visitor){ .context = &builder, .slice = add_slice }));
	call_tree_finish(tree);
	if (!call_tree_node(tree, CALL_TREE_ROOT)->total)
		query_notice_empty_profile(query);
	*out = TAKE(tree);
	return NULL;
}

/* The size of the tree after pruning it at `least_total`, as least_total_within() defines the size. */
static uint64_t cost_of_keeping(const struct call_tree *tree, uint64_t least_total, bool by_depth)
{
	uint64_t cost = 0;
	for (uint32_t id = 1; id < call_tree_count(tree); id++) {
		const struct call_node *node = call_tree_node(tree, id);
		const struct call_node *parent = call_tree_node(tree, node->parent);
		if (!node->total || parent->total < least_total)
			continue;
		if (node->total >= least_total)
			cost += !by_depth ? 1 : node->self ? node->depth : 0;
		else if (!node->next_sibling || !call_tree_node(tree, node->next_sibling)->total)
			cost += by_depth ? node->depth : 1;
	}
	return cost;
}

uint64_t least_total_within(const struct call_tree *tree, uint64_t budget, bool by_depth)
{
	uint64_t total = call_tree_node(tree, CALL_TREE_ROOT)->total;
	if (cost_of_keeping(tree, 1, by_depth) <= budget)
		return 1;
	uint64_t least = total;
	for (uint32_t id = 1; id < call_tree_count(tree); id++)
		if (call_tree_node(tree, id)->total)
			least = MIN(least, call_tree_node(tree, id)->total);
	while (least < total && cost_of_keeping(tree, least, by_depth) > budget)
		least += MIN(least / 2 + 1, total - least);
	return least;
}
