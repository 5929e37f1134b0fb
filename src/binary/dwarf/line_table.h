/* The line table of one compilation unit, copied out of libdw into a form that takes a fraction of the memory. */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"

/* All zeros is an empty table. */
struct line_table {
	ARRAY(struct line_row) rows;
	/* The paths of the source files, indexed by DWARF file number. They point into the map of interned paths. */
	ARRAY(const char *) files;
};

/* An entry in a map that stores each path once for all units. The map's owner frees it with map_free_with_keys(). */
struct interned_path {
	char *key;
};

/* Fills an empty table, and interns its paths in `*paths`. Returns how many rows libdw parsed, and now caches. */
size_t line_table_init(struct line_table *table, Dwarf_Die *unit, MAP(struct interned_path) *paths);
void line_table_deinit(struct line_table *table);

/* The path of the file with that DWARF file number, or NULL. */
const char *line_table_file(const struct line_table *table, uint64_t number);

/* Finds the source location of an ELF address. Leaves `*file` and `*line` unchanged if no row covers it. */
void line_table_find(const struct line_table *table, uint64_t address, const char **file, uint32_t *line);

/* Like line_table_file(), for a unit that has no line_table. Interns the path in `*paths`. */
const char *unit_file(Dwarf_Die *unit, uint64_t number, MAP(struct interned_path) *paths);
