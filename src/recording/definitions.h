/*
 * Imports the definitions of one segment (its strings, threads, code, stacks and sites) into the recording's merged
 * catalog.
 *
 * Call definitions_parse() for every chunk first, because a later chunk may revise a row. Then call
 * definitions_import(), and then definitions_import_stacks() for every chunk. Stacks have this second pass because
 * there can be millions, which would take too much memory to hold in between.
 *
 * No id in the file is trusted. A row that needs a missing row is itself treated as missing, except that a stack is put
 * under STACK_TRUNCATED.
 */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/notices.h"
#include "model/catalog.h"

/* The longest chain of inlined calls at one location. */
#define INLINE_DEPTH_LIMIT 1024

struct rewritten_stack {
	uint32_t key;
	struct stack value;
};

/* To initialize it, set `catalog`, `spare_ids` and `notices`, and leave the other members zero. */
struct definitions {
	struct catalog *catalog;
	/*
	 * How many more ids the recording's segments may skip. Ids are skipped after a lost chunk, and each costs
	 * memory, so a forged file must not be able to skip any number.
	 */
	uint64_t *spare_ids;
	/* The segment's notices are added here, as printable text. */
	struct notices *notices;
	/* For each table, the ids in the merged catalog, indexed by the segment's own ids. A missing row has 0. */
	ARRAY(uint32_t) ids[TABLE_END];
	/* For each table but the strings and stacks, the rows as they were read, indexed by the segment's ids. */
	ARRAY(uint8_t) rows[TABLE_END];
	/* The last version of each stack that the segment defines more than once, or out of order. */
	MAP(struct rewritten_stack) rewritten;
	uint32_t highest_stack;
	size_t notice_count;
};

/*
 * Parses one chunk, without importing its stacks. Returns false if it is malformed, but keeps the records before the
 * fault.
 */
bool definitions_parse(struct definitions *definitions, struct cursor chunk);

/*
 * Adds the parsed rows to the catalog, and fills in `ids`. `start_time_offset` is added to each thread's start time, to
 * keep the thread distinct from one with the same pid and tid in an overlapping run of the recorder.
 */
void definitions_import(struct definitions *definitions, uint64_t start_time_offset);

/* Adds the stacks of one chunk to the catalog. Returns false if the chunk is malformed. */
bool definitions_import_stacks(struct definitions *definitions, struct cursor chunk);

void definitions_deinit(struct definitions *definitions);

/* Looks up a segment's id in one of the arrays of `ids`. Returns 0 if the segment has no such row. */
static inline uint32_t merged_id(const uint32_t *ids, size_t count, uint32_t id)
{
	return id < count ? ids[id] : 0;
}
