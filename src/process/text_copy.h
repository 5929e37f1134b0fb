/*
 * Finds the file behind text that a program has moved into anonymous memory, as Node.js, MySQL, HHVM and libhugetlbfs
 * do to get huge pages. The kernel describes such memory as it describes JIT code.
 *
 * A file's data follows its text, and stays mapped. So the next mapping of a file above the memory tells which file the
 * text may come from, and at what address. Each page then counts as that file's only if it has the file's bytes.
 */
#pragma once

#include "process/address_space.h"
#include "process/file_cache.h"

struct text_copy {
	/* Holds a reference. NULL if no file's text belongs at the mapping's addresses. */
	struct code_file *file;
	/* The parts of the mapping that have the file's bytes. */
	ARRAY(struct mapped_range) ranges;
	/* The comparison was not finished, because the process ended, or its memory or the file cannot be read. */
	bool is_unfinished;
};

void text_copy_deinit(struct text_copy *copy);

/*
 * Returns the few anonymous mappings of a process that lie where some file's text could be. It reads only the list of
 * mappings. The caller frees the array.
 */
ARRAY(struct mapped_range) text_copy_find_candidates(const struct system_access *system, uint32_t tid);

/*
 * Compares a mapping with the file whose text belongs there. This may block. If the process has mapped the memory but
 * not yet filled it, this waits up to 0.5 s.
 */
struct text_copy text_copy_find(const struct system_access *system, struct file_cache *cache,
                                const struct mapping_origin *origin);
