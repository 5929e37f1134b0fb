/*
 * Call paths: stacks as the reports show them, which end at the application's own code.
 *
 * A system function belongs to the kernel, the vDSO, the dynamic loader, the C library or a language's standard
 * library. Every other function is an application function.
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

/* Decides by the function's module, and by its name for library code that is inlined or linked statically. */
bool function_is_system(const struct catalog *catalog, function_id function);

/* The innermost frame of the stack that is in an application function, or 0 if there is none. */
frame_id innermost_application_frame(const struct catalog *catalog, stack_id stack);

/*
 * The nearest node at or above `node` that is an application function. If there is none, it is the nearest node outside
 * the kernel, or else `node` itself.
 */
uint32_t innermost_application_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node);

/* The strings are borrowed from the catalog. */
struct call_path {
	/* Function names, from the root of the stack to its innermost application function. Empty without a stack. */
	ARRAY(const char *) names;
	/* The index of the first name that text reports show. Earlier names, such as `_start`, add nothing. */
	size_t first_shown;
	/*
	 * The index of the name that best tells this path from others, or 0 if none does. A report that must shorten
	 * the path keeps that name.
	 */
	size_t distinctive;
	/*
	 * The library function that the last of `names` called, or "page fault". NULL if it called nothing, or entered
	 * the kernel in another way.
	 */
	const char *call;
};

/* The call path from the root of the tree to `node`. Free it with call_path_deinit(). */
struct call_path call_path_of_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node);
void call_path_deinit(struct call_path *path);
