/*
 * A hash set of fixed-size rows, which are numbered from 0 in the order in which they were added. The catalog interns
 * its rows with this instead of base/map.h, because the index here takes only 5 to 11 bytes for each row, and its
 * memory use can be computed exactly.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

/* To create an empty table, set `row_bytes` and `identity_bytes` and leave the other members zero. */
struct row_table {
	uint32_t row_bytes;
	/*
	 * Two rows are equal if their first `identity_bytes` are. It must be a multiple of 4, and those bytes must not
	 * contain padding.
	 */
	uint32_t identity_bytes;
	uint32_t count;
	ARRAY(uint8_t) rows;
	uint32_t *slots;
	size_t slot_count;
	uint64_t seed;
};

/* Frees the rows, and leaves the table empty. */
void row_table_clear(struct row_table *table);

/* Returns the number of the row that equals `row`. If there is no such row, a copy of `row` is added. */
uint32_t row_table_intern(struct row_table *table, const void *row);

static inline void *row_table_at(const struct row_table *table, uint32_t number)
{
	return table->rows + (size_t)number * table->row_bytes;
}

static inline size_t row_table_memory_bytes(const struct row_table *table)
{
	return (size_t)table->count * table->row_bytes + table->slot_count * sizeof(*table->slots);
}
