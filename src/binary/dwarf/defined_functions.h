/*
 * Knows which C functions the source code of a binary defines, even those whose code the linker has dropped. A symbol
 * that is only an alias has no such definition.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"

/* All zeros is an index that has not been read yet. */
struct defined_functions {
	/* The hashes of the functions' names. */
	MAP(struct defined_function) hashes;
	bool is_read;
	/* Some of the DWARF was not read, because there is too much of it, or because it is in split units. */
	bool is_partial;
};

/* False only if the DWARF is known to have no definition of the function. The first call reads all units. */
bool defined_functions_may_have(struct defined_functions *defined, Dwarf *dwarf, const char *name);

void defined_functions_deinit(struct defined_functions *defined);
