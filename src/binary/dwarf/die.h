/* Walks the tree of DWARF's debugging information entries (DIEs). */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"

/* Deeper DIEs are not visited. Real code nests a few dozen levels deep. */
#define DIE_DEPTH_LIMIT 512

/*
 * Called for each DIE, parents before their children. `*value` passes a number down the tree: it starts as whatever the
 * call for the parent left there. Returns whether the DIE's children should be visited.
 */
typedef bool (*die_visitor)(void *context, Dwarf_Die *die, uint32_t *value);

/* Visits the descendants of `root`, in time linear in their number. The children of `root` start with `value`. */
void die_walk(Dwarf_Die *root, uint32_t value, die_visitor visit, void *context);

/*
 * Follows an inlined call to the function's definition, and the definition to its declaration, which is the DIE that
 * lies inside the function's class or namespace.
 */
Dwarf_Die die_declaration(Dwarf_Die die);

/*
 * Caches the children of the DIEs that die_path() has passed through, so that a large unit is not read again for each
 * path. All zeros is an empty index. It stays valid for as long as the DWARF's bytes do.
 */
struct die_index {
	MAP(struct die_children) parents;
	size_t child_count;
};

void die_index_clear(struct die_index *index);

/* The DIE's unit, then the scopes around it from the outermost on, and last the DIE itself. The caller frees the array.
 */
ARRAY(Dwarf_Die) die_path(struct die_index *index, Dwarf_Die *die);

/* The value of a numeric attribute, or 0 if the DIE does not have it. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute);
