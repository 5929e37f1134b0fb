/*
 * The half of a compilation unit that -gsplit-dwarf leaves in a .dwo file, or in a package of them (.dwp). libdw would
 * open it by the path that the target names, with our rights. So it is opened here, and since libdw then cannot tie it
 * to its skeleton, which holds its addresses, those are looked up here too.
 */
#pragma once

#include "base/array.h"
#include "binary/dwarf/debug_search.h"
#include "binary/dwarf/dwarf_view.h"
#include "binary/range_index.h"

/* Where one binary's split units are. All that it points at must outlive it. */
struct split_source {
	struct debug_search *search;
	const struct located_binary *owner;
	const struct dwarf_view *skeletons;
	/* Private. */
	struct dwarf_view *package;
	bool package_sought, said_missing;
};

void split_source_deinit(struct split_source *source);

struct split_unit;

/* NULL if `skeleton` is a whole unit, or its other half is missing. */
struct split_unit *split_unit_open(struct split_source *source, Dwarf_Die *skeleton);
void split_unit_free(struct split_unit *unit);

struct dwarf_view *split_unit_view(const struct split_unit *unit);
Dwarf_Off split_unit_root(const struct split_unit *unit);

/* Appends the ranges of a DIE's code to `*ranges`. */
void split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, uint32_t value, ARRAY(struct range) *ranges);
