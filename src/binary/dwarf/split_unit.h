/*
 * Reads split DWARF. With -gsplit-dwarf, a binary has only a skeleton of each compilation unit, with its addresses and
 * lines. The rest, the split unit, is in a .dwo file, or in a package of such files (.dwp).
 *
 * libdw could open that file itself, but it would follow a path that the target chose, with our privileges. So this
 * module opens it. libdw then cannot connect the split unit to its skeleton, so this module also decodes the split
 * unit's address ranges, which refer to the skeleton's sections.
 */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "binary/dwarf/dwarf_view.h"
#include "binary/range_index.h"

/* What is needed to find the split units of one binary. Everything that it points to must outlive it. */
struct split_dwarf {
	struct debug_search *search;
	/* The file that has the skeleton units, and the view of its DWARF. */
	const struct located_binary *owner;
	const struct dwarf_view *skeletons;
	/* Private. */
	struct dwarf_view *package;
	bool has_searched_for_package, has_reported_missing;
};

void split_dwarf_deinit(struct split_dwarf *files);

struct split_unit;

/*
 * Opens the split unit that belongs to `skeleton`. NULL if that DIE is the root of an ordinary unit, or if the split
 * unit cannot be found. The first unit of a binary that cannot be found adds a notice.
 */
struct split_unit *split_unit_open(struct split_dwarf *files, Dwarf_Die *skeleton);
void split_unit_free(struct split_unit *unit);

/* The view that has the split unit's DIEs, and the offset of the root DIE in that view. */
struct dwarf_view *split_unit_view(const struct split_unit *unit);
Dwarf_Off split_unit_root(const struct split_unit *unit);

/* Appends the address ranges of one of the unit's DIEs to `*ranges`, each with `value`. It replaces dwarf_ranges(). */
void split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, uint32_t value, ARRAY(struct range) *ranges);
