/*
 * The catalog of one segment, on its way into the merged catalog. All its chunks are parsed first, since a later one
 * may revise a row. Stacks can be millions, so they are not held meanwhile: a second pass imports them as it reads
 * them. No id is trusted: a row that refers to a missing one is itself missing, or is truncated and marked.
 */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/notices.h"
#include "model/catalog.h"

/* The most calls inlined into each other at one location. */
#define INLINE_DEPTH_LIMIT 1024

struct rewritten_stack {
	uint32_t key;
	struct stack value;
};

/* Starts as `{ .catalog = merged, .spare_ids = &budget }`. */
struct definitions {
	struct catalog *catalog;
	/* How many more ids may be skipped, as happens after a lost chunk. Each costs memory. */
	uint64_t *spare_ids;
	/* The segment's notices are added here, as printable text. */
	struct notices *notices;
	/* For each table, an array from the segment's ids to the merged catalog's, with 0 for what is missing. */
	ARRAY(uint32_t) ids[TABLE_END];
	/* Arrays of the rows as they were read, by the segment's ids. */
	ARRAY(uint8_t) rows[TABLE_END];
	/* In place of an array of stacks: a map of those that were written again. */
	MAP(struct rewritten_stack) rewritten;
	uint32_t highest_stack;
	size_t notice_count;
};

/* Adds one chunk, but for its stacks. False if it is malformed: the records before the fault are kept. */
bool definitions_parse(struct definitions *definitions, struct cursor chunk);

/* Adds the rows to the catalog and completes `ids`. `start_time_offset` keeps threads apart from others of equal
 * numbers. */
void definitions_import(struct definitions *definitions, uint64_t start_time_offset);

/* After that, for each chunk again. False if it is malformed. */
bool definitions_import_stacks(struct definitions *definitions, struct cursor chunk);

void definitions_deinit(struct definitions *definitions);

/* 0 if there is no such row. */
static inline uint32_t merged_id(const uint32_t *ids, size_t count, uint32_t id)
{
	return id < count ? ids[id] : 0;
}
