/*
 * The symbolizer for ELF files and their debug files. It keeps the symbols of recently used files within a memory
 * limit.
 *
 * Files are read on a worker thread while the caller waits. If a file blocks that thread for seconds, the thread is
 * abandoned, the file's queries stay unanswered, and a new thread serves the other files.
 */
#pragma once

#include "symbolize/symbolizer.h"

struct elf_symbolizer_settings {
	/* The values of --debug-dir. They must outlive the symbolizer. */
	ARRAY(const char *const) debug_directories;
	/* The memory limit for cached symbols. The file with the largest symbols does not count towards it. */
	size_t limit_bytes;
	/*
	 * The symbolizer names spans, on a thread that drains a ring, so it must be quick. It then reads only symbol
	 * tables, downloads nothing, and uses its worker thread only to load a file.
	 */
	bool is_for_spans;
};

/* Every file in a batch for this symbolizer must have a `binary`. */
struct symbolizer *elf_symbolizer_create(struct elf_symbolizer_settings settings);
