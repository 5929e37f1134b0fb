/*
 * Finds a binary's functions by name, so that they can be probed. Unlike functions.h, it also knows the functions of a
 * stripped binary: from Go's function table, from a separate debug file, or from MiniDebugInfo.
 */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "binary/functions.h"

struct function_list {
	/* Every function that is known so far. The names live as long as both the list and the binary. */
	ARRAY(struct function_symbol) all;
	/* The binary has no full symbol table, and function_list_complete() has not yet looked for one. */
	bool is_stripped;
	const struct binary *binary;
	/* Private. */
	struct binary *debug_file;
	ARRAY(struct function_symbol) go_functions;
};

/* Lists the functions in the binary's own symbol tables or Go's table. `binary` must outlive `list`. */
void function_list_init(struct function_list *list, const struct binary *binary);
void function_list_deinit(struct function_list *list);

#define AUTO_FUNCTION_LIST __attribute__((cleanup(function_list_deinit)))

/*
 * If the binary is stripped, adds the functions of its debug file, or failing that those of its .gnu_debugdata section.
 * `file` is the list's binary with its path. This may download from debuginfod, and invalidates pointers into `all`.
 */
void function_list_complete(struct function_list *list, struct debug_search *search, const struct located_binary *file);

/*
 * Matches `name` as binary_find_functions() does. If that finds nothing, `f` also matches each `f<T>`, `f[abi:cxx11]`
 * and Go's `f[T]`. The caller frees the array.
 */
ARRAY(struct function_symbol) function_list_find(const struct function_list *list, const char *name);

/*
 * The function whose symbol is exactly `name`, apart from a version such as `@GLIBC_2.2.5`, or NULL. A global symbol is
 * preferred to a local one.
 */
const struct function_symbol *function_list_symbol(const struct function_list *list, const char *name);
