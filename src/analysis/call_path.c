#include "analysis/call_path.h"

#include <string.h>

static bool is_kernel(const struct catalog *catalog, function_id function)
{
	return catalog_module(catalog, catalog_function(catalog, function)->module)->kind == MODULE_KERNEL;
}

uint32_t call_path_last_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	uint32_t last = node;
	while (last && call_tree_origin(tree, last) == ORIGIN_SYSTEM)
		last = call_tree_node(tree, last)->parent;
	if (last)
		return last;
	for (last = node; last && is_kernel(catalog, call_tree_node(tree, last)->function);)
		last = call_tree_node(tree, last)->parent;
	return last ? last : node;
}

/* The names of the kernel's entry points mean little to most users, so only page faults are named. */
static const char *name_of_call(const struct catalog *catalog, const struct call_node *call)
{
	const char *name = catalog_string(catalog, call->name);
	if (!is_kernel(catalog, call->function))
		return name;
	return strstr(name, "page_fault") ? "page fault" : NULL;
}

struct call_path call_path_of_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	return call_path_ending_at(tree, catalog, node, call_path_last_node(tree, catalog, node));
}

struct call_path call_path_ending_at(const struct call_tree *tree, const struct catalog *catalog, uint32_t node,
                                     uint32_t last)
{
	struct call_path path = { 0 };
	for (; node != last; node = call_tree_node(tree, node)->parent)
		path.call = name_of_call(catalog, call_tree_node(tree, node));

	size_t depth = call_tree_node(tree, node)->depth;
	if (depth) {
		arrsetlen(path.names, depth);
		arrsetlen(path.is_system, depth);
		path.first_shown = depth - 1;
	}
	for (; node; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		path.names[call->depth - 1] = catalog_string(catalog, call->name);
		path.is_system[call->depth - 1] = call_tree_origin(tree, node) == ORIGIN_SYSTEM;
		if (!path.is_system[call->depth - 1])
			path.first_shown = call->depth - 1;
	}
	/* A path that has only system functions, such as that of Go's garbage collector, is told by all of them. */
	if (depth && path.is_system[depth - 1]) {
		memset(path.is_system, 0, depth * sizeof(*path.is_system));
		path.first_shown = 0;
	}
	return path;
}

void call_path_deinit(struct call_path *path)
{
	arrfree(path->names);
	arrfree(path->is_system);
}
