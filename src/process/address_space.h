/* Which code was mapped at an address of one process, at a given moment. */
#pragma once

#include "base/array.h"
#include "process/code_file.h"
#include "unwind/unwinder.h"

struct mapping {
	/* First, so that the unwinder's region leads back to its mapping. */
	struct code_region region;
	struct code_file *file;
	uint64_t since_ns;
	uint64_t until_ns;
};

/* Starts as all zeros. */
struct address_space {
	/* What is mapped now, by address. It has room at both ends, since mmap() hands out addresses in either order.
	 */
	struct mapping *current;
	size_t count;
	size_t room_before;
	size_t room_after;
	/* An array of what was mapped until lately. */
	ARRAY(struct mapping) former;
};

/* Leaves it all zeros. */
void address_space_deinit(struct address_space *space);

size_t address_space_memory_bytes(const struct address_space *space);

/*
 * Puts `file` in place of whatever was in the region, and keeps a reference to it. Unmapping is never reported, nor
 * need it be: no sample falls where nothing is mapped. False if that was there already.
 */
bool address_space_map(struct address_space *space, struct code_region region, struct code_file *file,
                       uint64_t time_ns);

/* Gives a space with no current mappings those of its parent, as fork does. */
void address_space_inherit(struct address_space *space, const struct address_space *parent, uint64_t time_ns);

/* Puts `file` and the region's bias in place of `old_file`, wherever and whenever that was mapped inside the region. */
void address_space_replace(struct address_space *space, const struct code_file *old_file, struct code_region region,
                           struct code_file *file);

/* Ends every mapping, as exec does. */
void address_space_clear(struct address_space *space, uint64_t time_ns);

/* NULL if nothing was mapped there then. The result lasts until the space changes. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address, uint64_t time_ns);

/* Drops the mappings that ended before `time_ns`. */
void address_space_forget(struct address_space *space, uint64_t time_ns);
