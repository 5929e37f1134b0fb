/*
 * Distinct rows of one size, numbered from 0 in the order in which they were added. The index takes 5 to 11 bytes for
 * each row, a quarter of what a map needs, and its size is known.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

/* Starts with its first two fields set, and zeros in the others. */
struct row_table {
	uint32_t row_bytes;
	/* Rows are equal if this many of their first bytes are. It is a multiple of 4, with no padding. */
	uint32_t identity_bytes;
	uint32_t count;
	/* An array. */
	ARRAY(uint8_t) rows;
	uint32_t *slots;
	size_t slot_count;
	uint64_t seed;
};

/* Frees the rows, and leaves the table empty. */
void row_table_clear(struct row_table *table);

/* The number of the row with that identity, which is added if there is none. */
uint32_t row_table_intern(struct row_table *table, const void *row);

static inline void *row_table_at(const struct row_table *table, uint32_t number)
{
	return table->rows + (size_t)number * table->row_bytes;
}

static inline size_t row_table_memory_bytes(const struct row_table *table)
{
	return (size_t)table->count * table->row_bytes + table->slot_count * sizeof(*table->slots);
}
