/* One compilation unit's lines, copied out of libdw in a fraction of the memory. */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"

/* Starts as zeros. */
struct line_table {
	ARRAY(struct line_row) rows;
	/* By their numbers in the DWARF. */
	ARRAY(const char *) files;
};

/* A set of strings, which keeps each path once. Starts as NULL, and is freed with map_free_with_keys(). */
struct path_set {
	char *key;
};

/* Returns how many rows libdw read, and now holds. */
size_t line_table_init(struct line_table *table, Dwarf_Die *unit, MAP(struct path_set) *paths);
void line_table_deinit(struct line_table *table);

/* NULL if there is no such file. */
const char *line_table_file(const struct line_table *table, uint64_t number);

/* Leaves `*file` and `*line` alone if no line covers the address. */
void line_table_find(const struct line_table *table, uint64_t address, const char **file, uint32_t *line);

/* The path of a file of any unit, without reading its lines into a table. */
const char *unit_file(Dwarf_Die *unit, uint64_t number, MAP(struct path_set) *paths);
