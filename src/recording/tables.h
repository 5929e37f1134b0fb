/*
 * How the catalog's tables are stored in a chunk of definitions: column by column, with each number as its difference
 * from the one before. The table of strings has no columns, and stores a text for each id.
 */
#pragma once

#include <stddef.h>

#include "base/array.h"
#include "model/catalog.h"
#include "recording/layout.h"

#define TABLE_COLUMN_LIMIT 6

/* Where a column's field lies in the catalog's row struct. */
struct column_layout {
	size_t offset;
	size_t size_bytes;
	/* Older recorders did not write the column. Its values are then 0. */
	bool is_optional;
};

struct table_layout {
	enum definition_type record;
	size_t row_bytes;
	size_t column_count;
	/*
	 * The columns in the order in which they are stored. A new column must go at the end, where older readers
	 * ignore it.
	 */
	struct column_layout columns[TABLE_COLUMN_LIMIT];
};

extern const struct table_layout table_layouts[TABLE_END];

/* Appends to `*bytes` one record that holds the rows or strings with these ids. */
void put_rows(ARRAY(uint8_t) *bytes, const struct catalog *catalog, enum catalog_table table, const uint32_t *ids,
              size_t count);
