/* Which code was mapped at an address of one process, at a given moment. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "process/code_file.h"

/* The addresses from `start` up to, but not including, `end`. */
struct mapped_range {
	uint64_t start;
	uint64_t end;
	/* Subtract this from an address in the range to get the address in the ELF file. 0 for JIT code. */
	uint64_t bias;
};

static inline bool mapped_ranges_overlap(struct mapped_range left, struct mapped_range right)
{
	return left.start < right.end && right.start < left.end;
}

bool mapped_range_overlaps_any(ARRAY(const struct mapped_range) ranges, struct mapped_range range);

/* The addresses of a mapping, without a bias. */
static inline struct mapped_range mapping_extent(const struct kernel_mapping *mapping)
{
	return (struct mapped_range){ .start = mapping->start, .end = mapping->end };
}

/* The addresses of a mapping, with the bias that they have as a mapping of `file`. */
struct mapped_range mapping_range(const struct kernel_mapping *mapping, const struct code_file *file);

struct mapping {
	struct mapped_range range;
	struct code_file *file;
	/* The mapping existed from `since_ns` until `until_ns`, which is UINT64_MAX while it still exists. */
	uint64_t since_ns;
	uint64_t until_ns;
};

/* Starts as all zeros. */
struct address_space {
	/* The mappings that exist now, sorted by address. */
	struct mapping *current;
	size_t count;
	/* Free slots at each end of `current`, because mmap() hands out addresses both upwards and downwards. */
	size_t spare_before;
	size_t spare_after;
	/* Mappings that have ended. They are kept because samples that were taken earlier may not be unwound yet. */
	ARRAY(struct mapping) former;
	/* The current and former mappings of language runtimes, largest first. Some may have been forgotten since. */
	ARRAY(struct mapped_range) runtimes;
};

/* Releases every mapping, and leaves the space all zeros. */
void address_space_deinit(struct address_space *space);

size_t address_space_memory_bytes(const struct address_space *space);

/*
 * Maps `file` over whatever was in the range, and keeps a reference to it. Returns false if the same file was already
 * mapped there in the same way. There is no function to unmap: the kernel does not report munmap(), and no sample can
 * fall where nothing is mapped.
 */
bool address_space_map(struct address_space *space, struct mapped_range range, struct code_file *file,
                       uint64_t time_ns);

/* Copies the parent's current mappings, as fork does. `space` must have no current mappings. */
void address_space_inherit(struct address_space *space, const struct address_space *parent, uint64_t time_ns);

/*
 * Within `range`, replaces `old_file` with `file` in current and former mappings, and sets their bias to that of
 * `range`. This is how a placeholder gives way to the file that has been opened. The caller must hold a reference to
 * `old_file`.
 */
void address_space_replace(struct address_space *space, const struct code_file *old_file, struct mapped_range range,
                           struct code_file *file);

/* Ends every mapping, as exec does. */
void address_space_clear(struct address_space *space, uint64_t time_ns);

/* Returns NULL if nothing was mapped at that address at that time. The result is valid until the space changes. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address, uint64_t time_ns);

/*
 * The largest mapping that the language's runtime had at that time, or NULL. V8 maps a part of its file again for each
 * worker, and those mappings come and go. The result is valid until the space changes.
 */
const struct mapping *address_space_find_runtime(const struct address_space *space, enum language language,
                                                 uint64_t time_ns);

/* The first current mapping of a file, or of its placeholder, that overlaps the range. NULL if there is none. */
const struct mapping *address_space_find_file(const struct address_space *space, struct mapped_range range);

/* Drops the mappings that ended before `time_ns`. */
void address_space_forget(struct address_space *space, uint64_t time_ns);
