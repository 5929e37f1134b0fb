#include "analysis/call_path.h"

#include <string.h>

static enum module_kind module_kind_of(const struct catalog *catalog, function_id function)
{
	return catalog_module(catalog, catalog_function(catalog, function)->module)->kind;
}

static bool is_kernel(const struct catalog *catalog, function_id function)
{
	return module_kind_of(catalog, function) == MODULE_KERNEL;
}

/* Where a stack has JIT code, that is the application, and the native code around it is its virtual machine. */
static ARRAY(bool) find_library_functions(const struct call_tree *tree, const struct catalog *catalog, uint32_t last)
{
	bool has_jit_code = false;
	for (uint32_t node = last; node; node = call_tree_node(tree, node)->parent)
		has_jit_code |= module_kind_of(catalog, call_tree_node(tree, node)->function) == MODULE_JIT;

	ARRAY(bool) is_library = NULL;
	arrsetlen(is_library, call_tree_node(tree, last)->depth);
	for (uint32_t node = last; node && is_library; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		is_library[call->depth - 1] = has_jit_code ? module_kind_of(catalog, call->function) != MODULE_JIT
		                                           : call_tree_origin(tree, node) != ORIGIN_APPLICATION;
	}
	return is_library;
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
		path.is_library = find_library_functions(tree, catalog, node);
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

struct call_path call_path_copy(const struct call_path *path)
{
	struct call_path copy = { .first_shown = path->first_shown,
		                  .distinctive = path->distinctive,
		                  .call = path->call };
	FOR_EACH(name, path->names)
		arrput(copy.names, *name);
	FOR_EACH(is_system, path->is_system)
		arrput(copy.is_system, *is_system);
	FOR_EACH(is_library, path->is_library)
		arrput(copy.is_library, *is_library);
	return copy;
}

void call_path_deinit(struct call_path *path)
{
	arrfree(path->names);
	arrfree(path->is_system);
	arrfree(path->is_library);
}
