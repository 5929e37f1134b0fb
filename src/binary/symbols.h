/*
 * Symbolizes the ELF addresses of one binary: finds the function, the inlined calls, and their files and lines. It
 * combines ELF symbol tables, DWARF, Go's function table, the PLT and separate debug files. Not thread-safe: a
 * debug_search and all symbols that use it must stay on one thread.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/target_root.h"
#include "binary/binary.h"
#include "binary/dwarf/debug_search.h"
#include "binary/source_frame.h"

/* How much debug data was found for a binary, from least to most. */
enum symbol_quality {
	QUALITY_NONE,
	/* The binary is stripped, so only its exported functions have names. */
	QUALITY_EXPORTED,
	/* A symbol table names all functions, but there are no lines or inlined calls. */
	QUALITY_FUNCTIONS,
	/* DWARF or Go's function table also gives lines and inlined calls. */
	QUALITY_LINES,
};

/* The frames at one address: the function that contains the address, and then each call inlined there. */
struct source_chain {
	/* The outermost frame comes first. There is always at least one. */
	const struct source_frame *frames;
	size_t count;
	/*
	 * False if no symbol covers the address. The one frame's function is then `FILE+0xADDRESS`, where ADDRESS is
	 * the start of the function if unwind data tells it.
	 */
	bool named;
};

/* The symbol tables and debug data of one binary. */
struct symbols;

/*
 * Reads nothing yet: the first symbols_resolve() or symbols_quality() loads the tables, and searches for debug files.
 * `path` is the file's path inside `root`, or "[vdso]". `root` may be NULL, for our own file system. The result keeps
 * references to `binary` and `root`, and `search` must outlive it.
 */
struct symbols *symbols_create(struct debug_search *search, struct binary *binary, const char *path,
                               struct target_root *root);

/* For a binary that only a recording names. NULL unless a file in a --debug-dir has that build id. */
struct symbols *symbols_from_build_id(struct debug_search *search, const char *build_id, const char *path);

/*
 * Makes look-ups quick, at the price of lines and inlined calls: names then come from symbol tables alone, and a debug
 * file is searched for only if the binary is stripped. Call it before the first look-up.
 */
void symbols_skip_dwarf(struct symbols *symbols);

void symbols_free(struct symbols *symbols);
DEFINE_CLEANUP(struct symbols *, symbols_free)

/* QUALITY_NONE also once a look-up has found that the file was overwritten or truncated. */
enum symbol_quality symbols_quality(struct symbols *symbols);

/* An estimate of the heap memory that has been used so far. The pages of mapped files are not counted. */
size_t symbols_memory_bytes(const struct symbols *symbols);

/* `address` is an ELF address. The frames and their strings are valid until the next call with these symbols. */
struct source_chain symbols_resolve(struct symbols *symbols, uint64_t address);

/*
 * A notice for the user if a look-up has met functions that a linker or compiler folded into one, or else NULL. The
 * caller frees it.
 */
char *symbols_describe_folding(const struct symbols *symbols);
