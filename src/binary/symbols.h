/* From an ELF address to functions, files and lines. A search and all its symbols belong to one thread. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/target_root.h"
#include "binary/binary.h"

/* The best that was found for a binary. */
enum symbol_quality {
	QUALITY_NONE,
	/* Stripped: only exported functions have names. */
	QUALITY_EXPORTED,
	QUALITY_FUNCTIONS,
	QUALITY_LINES,
};

struct source_frame {
	/* Demangled. Never NULL. */
	const char *function;
	/* Where the function is defined, and where in the source the address is. NULL and 0 if unknown. */
	const char *function_file;
	const char *file;
	uint32_t line;
};

/* A function, and the calls that were inlined into it at one address. */
struct source_chain {
	/* Outermost first; at least one. */
	const struct source_frame *frames;
	size_t count;
	/* If not, no symbol covers the address, and the function is called `module+0xOFFSET`. */
	bool named;
};

/* Where separate debug files are looked for. */
struct debug_search;

/* `directories` are those of --debug-dir, and are copied. debuginfod is asked only if $DEBUGINFOD_URLS is set. */
struct debug_search *debug_search_create(const char *const *directories, size_t count);
void debug_search_free(struct debug_search *search);
DEFINE_CLEANUP(struct debug_search *, debug_search_free)

/* What the user should be told since the last call, as an array for strings_free(). May hold untrusted bytes. */
ARRAY(char *) debug_search_take_notices(struct debug_search *search);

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
