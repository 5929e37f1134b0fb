/* Finding the files that hold a binary's debug data. Creating a search is declared in symbols.h. */
#pragma once

#include "binary/symbols.h"

/* A binary, and where it is. */
struct located_binary {
	struct binary *binary;
	char *path;
	/* NULL for a file of our own machine that the target did not name. */
	struct target_root *root;
};

void located_binary_release(struct located_binary *located);

/*
 * The separate file with the most to say about a binary: one with DWARF, or else with a symbol table. It matches by
 * build id or by the debug link's checksum. `binary` is NULL in the result if there is none.
 */
struct located_binary debug_search_for(struct debug_search *search, const struct located_binary *stripped);

/* The same, in the given directories alone. Failing both, any file with that build id will do. */
struct located_binary debug_search_directories(struct debug_search *search, const char *build_id, const char *path);

/* The file into which dwz moved what `debug_file` shares with others. NULL if it has none, or that is missing. */
struct binary *debug_search_for_shared(struct debug_search *search, const struct located_binary *debug_file);

/* The file that `accept` first takes, of those that may be the .dwo or .dwp file at `path`. */
bool debug_search_for_split(struct debug_search *search, const struct located_binary *owner, const char *path,
                            bool (*accept)(void *context, struct binary *candidate), void *context);

PRINTF_LIKE(2) void debug_search_add_notice(struct debug_search *search, const char *format, ...);
