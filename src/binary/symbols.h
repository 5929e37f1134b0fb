/* From an ELF address to functions, files and lines. A search and all its symbols belong to one thread. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/target_root.h"
#include "binary/binary.h"
#include "binary/dwarf/debug_search.h"
#include "binary/source_frame.h"

/* The best that was found for a binary. */
enum symbol_quality {
	QUALITY_NONE,
	/* Stripped: only exported functions have names. */
	QUALITY_EXPORTED,
	QUALITY_FUNCTIONS,
	QUALITY_LINES,
};

/* A function, and the calls that were inlined into it at one address. */
struct source_chain {
	/* Outermost first; at least one. */
	const struct source_frame *frames;
	size_t count;
	/* If not, no symbol covers the address, and the function is called `module+0xOFFSET`. */
	bool named;
};

/* The names of one binary. */
struct symbols;

/*
 * Reads nothing until it is asked. `path` is the file's path inside `root`, or "[vdso]"; `root` may be NULL. Keeps
 * references to `binary` and `root`. The search must outlive the result.
 */
struct symbols *symbols_create(struct debug_search *search, struct binary *binary, const char *path,
                               struct target_root *root);

/* For a binary that is not at hand. NULL unless the search finds a file with that build id. */
struct symbols *symbols_from_build_id(struct debug_search *search, const char *build_id, const char *path);

void symbols_free(struct symbols *symbols);
DEFINE_CLEANUP(struct symbols *, symbols_free)

enum symbol_quality symbols_quality(struct symbols *symbols);

/* An estimate of the memory that they hold by now, without the pages of mapped files. */
size_t symbols_memory_bytes(const struct symbols *symbols);

/* The result is valid until the next call with these symbols. */
struct source_chain symbols_resolve(struct symbols *symbols, uint64_t address);
