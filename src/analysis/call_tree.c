#include "analysis/call_tree.h"

#include <string.h>

#include "base/map.h"

/* Maps a parent node and a name or a stack, packed by edge_key(), to a descendant node. */
struct call_tree_edge {
	uint64_t key;
	uint32_t value;
};

struct call_tree {
	const struct catalog *catalog;
	struct code_origins *origins;
	ARRAY(struct call_node) nodes;
	MAP(struct call_tree_edge) by_name;
	MAP(struct call_tree_edge) by_stack;
	/*
	 * Replaces `by_stack` for the stacks directly below the root, which are all that most trees have. Indexed by
	 * stack.
	 */
	ARRAY(uint32_t) below_root;
	/* Working space for reversing chains that are linked from the leaf to the root. */
	ARRAY(stack_id) pending_stacks;
	ARRAY(frame_id) pending_frames;
};

static uint64_t edge_key(uint32_t node, uint32_t id)
{
	return (uint64_t)node << 32 | id;
}

struct call_tree *call_tree_create(const struct catalog *catalog)
{
	struct call_tree *tree = NEW(struct call_tree);
	tree->catalog = catalog;
	tree->origins = code_origins_create(catalog);
	arrput(tree->nodes, (struct call_node){ 0 });
	return tree;
}

void call_tree_free(struct call_tree *tree)
{
	if (!tree)
		return;
	code_origins_free(tree->origins);
	arrfree(tree->nodes);
	map_free(tree->by_name);
	map_free(tree->by_stack);
	arrfree(tree->below_root);
	arrfree(tree->pending_stacks);
	arrfree(tree->pending_frames);
	free(tree);
}

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, string_id name)
{
	uint64_t key = edge_key(parent, name);
	const struct call_tree_edge *edge = map_find(tree->by_name, key);
	if (edge)
		return edge->value;

	uint32_t child = call_tree_count(tree);
	struct call_node node = { .name = name, .parent = parent, .depth = tree->nodes[parent].depth + 1 };
	arrput(tree->nodes, node);
	map_put(tree->by_name, key, child);
	return child;
}

static uint32_t find_stack(struct call_tree *tree, uint32_t parent, stack_id stack)
{
	if (parent == CALL_TREE_ROOT)
		return stack < arrlenu(tree->below_root) ? tree->below_root[stack] : 0;
	uint64_t key = edge_key(parent, stack);
	const struct call_tree_edge *edge = map_find(tree->by_stack, key);
	return edge ? edge->value : 0;
}

static void remember_stack(struct call_tree *tree, uint32_t parent, stack_id stack, uint32_t node)
{
	if (parent != CALL_TREE_ROOT) {
		uint64_t key = edge_key(parent, stack);
		map_put(tree->by_stack, key, node);
		return;
	}
	while (arrlenu(tree->below_root) <= stack)
		arrput(tree->below_root, 0);
	tree->below_root[stack] = node;
}

/* Descends from `node` through the frames of one location, the outermost first. */
static uint32_t descend_location(struct call_tree *tree, uint32_t node, location_id location)
{
	const struct catalog *catalog = tree->catalog;
	frame_id frame = catalog_location(catalog, location)->frame;
	do {
		arrput(tree->pending_frames, frame);
		frame = catalog_frame(catalog, frame)->inlined_into;
	} while (frame);

	while (arrlen(tree->pending_frames)) {
		function_id function = catalog_frame(catalog, arrpop(tree->pending_frames))->function;
		node = call_tree_child(tree, node, catalog_function(catalog, function)->name);
		if (!tree->nodes[node].function)
			tree->nodes[node].function = function;
	}
	return node;
}

uint32_t call_tree_stack(struct call_tree *tree, uint32_t parent, stack_id stack)
{
	uint32_t node = 0;
	for (; stack && !(node = find_stack(tree, parent, stack)); stack = catalog_stack(tree->catalog, stack)->caller)
		arrput(tree->pending_stacks, stack);
	if (!stack)
		node = parent;

	while (arrlen(tree->pending_stacks)) {
		stack = arrpop(tree->pending_stacks);
		node = descend_location(tree, node, catalog_stack(tree->catalog, stack)->location);
		remember_stack(tree, parent, stack, node);
	}
	return node;
}

void call_tree_add(struct call_tree *tree, uint32_t node, uint64_t weight)
{
	tree->nodes[node].self += weight;
}

static int compare_lightest_first(const void *left_index, const void *right_index, void *context)
{
	const struct call_tree *tree = context;
	const struct call_node *left = &tree->nodes[*(const uint32_t *)left_index];
	const struct call_node *right = &tree->nodes[*(const uint32_t *)right_index];
	if (left->parent != right->parent)
		return COMPARE(left->parent, right->parent);
	if (left->total != right->total)
		return COMPARE(left->total, right->total);
	return strcmp(catalog_string(tree->catalog, right->name), catalog_string(tree->catalog, left->name));
}

void call_tree_finish(struct call_tree *tree)
{
	FOR_EACH(node, tree->nodes) {
		node->total = node->self;
		node->first_child = 0;
	}
	uint32_t count = call_tree_count(tree);
	AUTO_FREE uint32_t *order = NEW_ARRAY(uint32_t, count);
	for (uint32_t i = count - 1; i > 0; i--) {
		tree->nodes[tree->nodes[i].parent].total += tree->nodes[i].total;
		order[i] = i;
	}
	qsort_r(order + 1, count - 1, sizeof(*order), compare_lightest_first, tree);
	for (uint32_t i = 1; i < count; i++) {
		struct call_node *node = &tree->nodes[order[i]];
		node->next_sibling = tree->nodes[node->parent].first_child;
		tree->nodes[node->parent].first_child = order[i];
	}
}

uint32_t call_tree_count(const struct call_tree *tree)
{
	return (uint32_t)arrlenu(tree->nodes);
}

const struct call_node *call_tree_node(const struct call_tree *tree, uint32_t node)
{
	return &tree->nodes[node];
}

enum code_origin call_tree_origin(const struct call_tree *tree, uint32_t node)
{
	return code_origin_of(tree->origins, tree->nodes[node].function);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend)
{
	if (descend && tree->nodes[node].first_child)
		return tree->nodes[node].first_child;
	while (node && !tree->nodes[node].next_sibling)
		node = tree->nodes[node].parent;
	return tree->nodes[node].next_sibling;
}

static void add_slice(void *tree, const struct profile_slice *slice)
{
	call_tree_add(tree, call_tree_stack(tree, CALL_TREE_ROOT, slice->stack), slice->weight);
}

static void add_slice_below_thread(void *context, const struct profile_slice *slice)
{
	struct call_tree *tree = context;
	uint32_t thread = call_tree_child(tree, CALL_TREE_ROOT, catalog_thread(tree->catalog, slice->thread)->name);
	call_tree_add(tree, call_tree_stack(tree, thread, slice->stack), slice->weight);
}

struct error *call_tree_of_query(struct query *query, bool by_thread, struct call_tree **out)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(query_catalog(query));
	struct visitor visitor = { .context = tree, .slice = by_thread ? add_slice_below_thread : add_slice };
	TRY(query_run(query, &visitor));
	call_tree_finish(tree);
	*out = TAKE(tree);
	return NULL;
}
