#include "analysis/call_path.h"

#include <string.h>

#include "base/text.h"

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (!strncmp(text, *prefixes, strlen(*prefixes)))
			return true;
	}
	return false;
}

bool function_is_system(const struct catalog *catalog, function_id id)
{
	static const char *const libraries[] = { "libc.so", "libc-2.",  "libc.musl", "libpthread",
		                                 "libm.so", "ld-linux", "ld-musl",   "libstdc++",
		                                 "libc++",  "libgcc_s", NULL };
	/* Library functions are in the application's own module when they are inlined or linked statically. */
	static const char *const names[] = { "std::",  "core::",      "__gthread",    "__libc_",
		                             "__GI_",  "__gnu_cxx::", "operator new", "__futex_",
		                             "__lll_", "pthread_",    "__pthread_",   NULL };
	const struct function *function = catalog_function(catalog, id);
	const struct module *module = catalog_module(catalog, function->module);
	const char *name = catalog_string(catalog, function->name);
	return module->kind == MODULE_KERNEL || module->kind == MODULE_VDSO ||
	       starts_with_any(path_basename(catalog_string(catalog, module->path)), libraries) ||
	       starts_with_any(name, names) || !strcmp(name, "_start") || !strcmp(name, "start_thread") ||
	       !strcmp(name, "clone3") || strstr(name, "@plt");
}

frame_id innermost_application_frame(const struct catalog *catalog, stack_id stack)
{
	for (; stack && stack != STACK_TRUNCATED; stack = catalog_stack(catalog, stack)->caller) {
		frame_id frame = catalog_location(catalog, catalog_stack(catalog, stack)->location)->frame;
		for (; frame; frame = catalog_frame(catalog, frame)->inlined_into) {
			if (!function_is_system(catalog, catalog_frame(catalog, frame)->function))
				return frame;
		}
	}
	return 0;
}

static bool is_kernel(const struct catalog *catalog, function_id function)
{
	return catalog_module(catalog, catalog_function(catalog, function)->module)->kind == MODULE_KERNEL;
}

static uint32_t climb_while(const struct call_tree *tree, const struct catalog *catalog, uint32_t node,
                            bool (*test)(const struct catalog *, function_id))
{
	while (node && test(catalog, call_tree_node(tree, node)->function))
		node = call_tree_node(tree, node)->parent;
	return node;
}

uint32_t innermost_application_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node)
{
	uint32_t application = climb_while(tree, catalog, node, function_is_system);
	if (!application)
		application = climb_while(tree, catalog, node, is_kernel);
	return application ? application : node;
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
	struct call_path path = { 0 };
	for (uint32_t application = innermost_application_node(tree, catalog, node); node != application;
	     node = call_tree_node(tree, node)->parent)
		path.call = name_of_call(catalog, call_tree_node(tree, node));

	size_t depth = call_tree_node(tree, node)->depth;
	if (depth) {
		arrsetlen(path.names, depth);
		path.first_shown = depth - 1;
	}
	for (; node; node = call_tree_node(tree, node)->parent) {
		const struct call_node *call = call_tree_node(tree, node);
		path.names[call->depth - 1] = catalog_string(catalog, call->name);
		if (!function_is_system(catalog, call->function))
			path.first_shown = call->depth - 1;
	}
	return path;
}

void call_path_deinit(struct call_path *path)
{
	arrfree(path->names);
}
