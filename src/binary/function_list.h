/* A binary's functions by name: from its own tables, from Go's, or from its separate debug file. */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "binary/functions.h"

struct function_list {
	/* An array. The names live as long as the list, and the binary. */
	ARRAY(struct function_symbol) all;
	/* It has no full symbol table, so a debug file may name more. */
	bool is_stripped;
	const struct binary *binary;
	/* Private. */
	struct binary *debug_file;
	ARRAY(struct function_symbol) go_functions;
};

void function_list_init(struct function_list *list, const struct binary *binary);
void function_list_deinit(struct function_list *list);

#define AUTO_FUNCTION_LIST __attribute__((cleanup(function_list_deinit)))

/* For a stripped binary: adds the functions of its debug file, or else those of its .gnu_debugdata. */
void function_list_complete(struct function_list *list, struct debug_search *search, const struct located_binary *file);

/* As binary_find_functions(). Failing that, `f` also means each `f<T>`, `f[abi:cxx11]` and Go's `f[T]`. */
ARRAY(struct function_symbol) function_list_find(const struct function_list *list, const char *name);

/* By the very name in the symbol table, without its version. NULL if there is none. */
const struct function_symbol *function_list_symbol(const struct function_list *list, const char *name);
