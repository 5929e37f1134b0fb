/* How the rows of the catalog are stored. Strings are apart: they are not rows of numbers. */
#pragma once

#include <stddef.h>

#include "base/array.h"
#include "model/catalog.h"
#include "recording/layout.h"

#define TABLE_COLUMN_LIMIT 4

struct column_layout {
	size_t offset;
	size_t size_bytes;
};

struct table_layout {
	enum definition_type record;
	size_t row_bytes;
	size_t column_count;
	/* In the order of the file. A new column goes at the end. */
	struct column_layout columns[TABLE_COLUMN_LIMIT];
};

extern const struct table_layout table_layouts[TABLE_END];

/* Appends one record with the rows or strings of these ids to the array `*bytes`. */
void put_rows(ARRAY(uint8_t) *bytes, const struct catalog *catalog, enum catalog_table table, const uint32_t *ids,
              size_t count);
