/*
 * Finds the qualified names of methods in 3.9 and 3.10, where a code object has only a plain name. The function object
 * has the qualified one, and is found by going through the classes of the code's module.
 */
#pragma once

#include "base/map.h"
#include "model/python_frames.h"
#include "runtime/host.h"

/* Set the first two members, and leave the others zero. */
struct method_names {
	struct runtime_host *host;
	const struct python_layout *layout;

	/* The dictionaries of the modules and classes that have been searched, with their numbers of items. */
	MAP(struct address_entry) dictionaries;
	/* The function that each code object was found in. It may be out of date. */
	MAP(struct address_entry) functions;
	/* What kind of object each type has. */
	MAP(struct address_entry) types;
};

/*
 * Returns a new string such as "Class.name", or NULL if the code is not that of a method of a class in the module.
 * `globals` is the module's dictionary, and `name` the code's plain name.
 */
char *method_names_find(struct method_names *methods, uint64_t globals, uint64_t code, const char *name);

size_t method_names_memory_bytes(const struct method_names *methods);
void method_names_deinit(struct method_names *methods);
