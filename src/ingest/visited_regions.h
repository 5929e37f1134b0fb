/* The mappings that the unwinding of one stack has entered, in the form that the unwinder needs. */
#pragma once

#include "ingest/jit_view.h"
#include "process/address_space.h"

/* The most mappings that one stack may enter. One that is among the last few is not counted again. */
#define VISITED_REGION_LIMIT (4 * CATALOG_DEPTH_LIMIT)

struct visited_region {
	/* It is the first member, so that an unwound frame's region leads back to this struct. */
	struct code_region region;
	struct code_file *file;
	/* The serial number of the file's unwind table at that moment. It changes when more of the table is loaded. */
	uint32_t table_serial;
};

struct visited_regions {
	bool retains_files;
	size_t count;
	struct visited_region regions[VISITED_REGION_LIMIT];
};

/*
 * Empties the list for a new stack. Set `retains_files` if the process table is not locked for the whole stack, and
 * call visited_regions_end() afterwards.
 */
void visited_regions_start(struct visited_regions *visited, bool retains_files);
void visited_regions_end(struct visited_regions *visited);

/* One of the last few regions that holds the address, or NULL. */
const struct code_region *visited_regions_find_recent(const struct visited_regions *visited, uint64_t address);

/* Returns NULL if the list is full. `copy_jit_code` is used if the mapping's file has no unwind table. */
const struct code_region *visited_regions_enter(struct visited_regions *visited, const struct mapping *mapping,
                                                jit_copier copy_jit_code);

/* Returns a file at which the unwinder may have stopped only because the file had not been read yet, or NULL. */
struct code_file *visited_regions_find_unready(const struct visited_regions *visited);

static inline struct code_file *visited_region_file(const struct code_region *region)
{
	return ((const struct visited_region *)region)->file;
}
