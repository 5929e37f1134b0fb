/* Recognizes the functions of memory allocators by their names, for --alloc. */
#pragma once

#include "binary/function_list.h"

struct allocator_function {
	const struct function_symbol *symbol;
	/* See bpf/allocation_records.h. */
	uint16_t signature;
	/* It is one of C++'s operators, or like them it may run a new-handler and throw an exception. */
	bool is_operator;
};

/* Lists a file's allocator functions, one for each address. The caller frees the array, even on failure. */
struct error *allocator_functions_list(const struct function_list *functions,
                                       ARRAY(struct allocator_function) *allocators);

/* The signature of an allocator function that a file imports, or 0 if the name is not that of one. */
uint16_t signature_of_import(const char *name);

/* Whether the file holds glibc, musl, jemalloc, tcmalloc or mimalloc. */
bool has_known_allocator(const struct function_list *functions);
