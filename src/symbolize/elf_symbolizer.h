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
	/* Answers need no lines or inlined calls, so no DWARF is read. That makes each answer quick. */
	bool wants_only_functions;
};

/* Every file in a batch for this symbolizer must have a `binary`. */
struct symbolizer *elf_symbolizer_create(struct elf_symbolizer_settings settings);
