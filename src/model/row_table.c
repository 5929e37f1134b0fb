/*
 * The index uses linear probing, and an empty slot is 0. In a used slot, the low bits hold the row's number plus one.
 * The high bits, which no row number needs, hold a tag made from the row's hash, so that most probes need not read the
 * row.
 */
#include "model/row_table.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"

#define FIRST_SLOT_COUNT 16
#define PREFETCH_DISTANCE 16

static uint64_t mix(uint64_t left, uint64_t right)
{
	__uint128_t product = (__uint128_t)left * right;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_of(const struct row_table *table, const void *row)
{
	uint64_t hash = table->seed;
	for (size_t at = 0; at < table->identity_bytes; at += sizeof(uint32_t)) {
		uint32_t word;
		memcpy(&word, (const char *)row + at, sizeof(word));
		hash = mix(hash ^ word, UINT64_C(0x9e3779b97f4a7c15));
	}
	return hash;
}

static uint32_t tag_of(const struct row_table *table, uint64_t hash)
{
	return (uint32_t)(hash >> 32) & ~(uint32_t)(table->slot_count - 1);
}

/* Returns the slot of the row that equals `row`, or else the empty slot where that row belongs. */
static uint32_t *find_slot(const struct row_table *table, const void *row, uint64_t hash)
{
	uint32_t mask = (uint32_t)(table->slot_count - 1), tag = tag_of(table, hash);
	for (uint32_t at = hash & mask;; at = (at + 1) & mask) {
		uint32_t slot = table->slots[at];
		if (!slot || ((slot & ~mask) == tag &&
		              memcmp(row_table_at(table, (slot & mask) - 1), row, table->identity_bytes) == 0))
			return &table->slots[at];
	}
}

static void grow_index(struct row_table *table)
{
	free(table->slots);
	table->slot_count = MAX(2 * table->slot_count, FIRST_SLOT_COUNT);
	table->slots = NEW_ARRAY(uint32_t, table->slot_count);
	/* The author of a forged recording cannot predict the seed, and so cannot choose rows whose hashes collide. */
	table->seed = mix(monotonic_ns(), (uintptr_t)table->slots);
	for (uint32_t number = 0; number < table->count; number++) {
		if (number + PREFETCH_DISTANCE < table->count) {
			uint64_t later = hash_of(table, row_table_at(table, number + PREFETCH_DISTANCE));
			__builtin_prefetch(&table->slots[later & (table->slot_count - 1)], 1);
		}
		const void *row = row_table_at(table, number);
		uint64_t hash = hash_of(table, row);
		*find_slot(table, row, hash) = tag_of(table, hash) | (number + 1);
	}
}

uint32_t row_table_intern(struct row_table *table, const void *row)
{
	if (table->count >= table->slot_count / 4 * 3)
		grow_index(table);
	uint64_t hash = hash_of(table, row);
	uint32_t *slot = find_slot(table, row, hash);
	if (!*slot) {
		memcpy(arraddnptr(table->rows, table->row_bytes), row, table->row_bytes);
		*slot = tag_of(table, hash) | ++table->count;
	}
	return (*slot & (uint32_t)(table->slot_count - 1)) - 1;
}

void row_table_clear(struct row_table *table)
{
	arrfree(table->rows);
	free(table->slots);
	*table = (struct row_table){ .row_bytes = table->row_bytes, .identity_bytes = table->identity_bytes };
}
