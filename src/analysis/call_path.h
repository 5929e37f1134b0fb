/*
 * Call paths: stacks as the reports show them, without the system functions at their end. A system function is one of
 * ORIGIN_SYSTEM (see query/code_origin.h).
 */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"
#include "query/runtime_state.h"

/*
 * The nearest node at or above `node` that is not a system function. If there is none, it is the nearest function of a
 * language, or else of its runtime, or else the nearest node outside the kernel, or else `node` itself.
 */
uint32_t call_path_last_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node);

/* The application's innermost function in a path, if it is in Python, Java or JavaScript. */
struct own_function {
	/* NULL if the path has no such function. */
	const char *file;
	/* Without what tells it from other functions of that name, since the file and the line do that. */
	const char *short_name;
	/* 0 if it is not known, or if the weight is spread over several lines. */
	uint32_t line;
	/* The function's index in the path's names. */
	size_t index;
};

/* Returns a new string such as "app.py:12", or NULL if there is no such function. */
char *own_function_source(const struct own_function *own);

/* The strings are borrowed from the catalog. */
struct call_path {
	/* Function names, from the root of the stack to the end of the path. Empty without a stack. */
	ARRAY(const char *) names;
	/* For each name, whether text reports leave it out: as a system function, or as a framework's function that
	 * leads to `own`. It may be NULL if none is. */
	ARRAY(bool) is_system;
	/*
	 * For each name, whether it is a library's, or is native code in a stack that has a perf map's code. A
	 * shortened path loses these names before the application's own. It may be NULL if none is.
	 */
	ARRAY(bool) is_library;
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
	/* The source file of `call` if that is a Python function, whose name does not include its module. Or NULL. */
	const char *python_call_file;
	/* The state of a language's runtime that the stack ends in, or NULL. */
	const struct runtime_state *state;
	struct own_function own;
};

/* The call path from the root of the tree to `node`. Free it with call_path_deinit(). */
struct call_path call_path_of_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node);

/* Like call_path_of_node(), but the path ends at `last`, which must be at or above `node`. */
struct call_path call_path_ending_at(const struct call_tree *tree, const struct catalog *catalog, uint32_t node,
                                     uint32_t last);

/* The line at which a stack that has this path is in the path's own function, or 0. */
uint32_t call_path_own_line(const struct call_path *path, const struct catalog *catalog, stack_id stack);

struct call_path call_path_copy(const struct call_path *path);
void call_path_deinit(struct call_path *path);
