/*
 * Finds the separate files that hold a binary's debug data: debug files, the shared files of dwz, and split DWARF. It
 * looks in the directories of --debug-dir, in /usr/lib/debug, beside the binary, and on debuginfod servers. A search
 * also collects the notices that arise while the files are found and read. It is not thread-safe.
 */
#pragma once

#include "base/array.h"
#include "base/target_root.h"
#include "binary/binary.h"

struct debug_search;

/* `directories` are those of --debug-dir, and are copied. debuginfod is asked only if $DEBUGINFOD_URLS is set. */
struct debug_search *debug_search_create(const char *const *directories, size_t count);
void debug_search_free(struct debug_search *search);
DEFINE_CLEANUP(struct debug_search *, debug_search_free)

/* Keeps the search to local files, even if $DEBUGINFOD_URLS is set. */
void debug_search_disable_downloads(struct debug_search *search);

/* Adds a notice for the user. Over its whole life, a search gives each text once, and at most 20 texts. */
PRINTF_LIKE(2) void debug_search_add_notice(struct debug_search *search, const char *format, ...);

/*
 * The notices that were added since the last call. The caller frees them with strings_free(). They may quote untrusted
 * bytes from the target's files.
 */
ARRAY(char *) debug_search_take_notices(struct debug_search *search);

/* A binary together with its path, from which the paths of its related files are derived. */
struct located_binary {
	struct binary *binary;
	char *path;
	/* The target's root, in which `path` is resolved. NULL for a path that we chose in our own file system. */
	struct target_root *root;
};

/* Frees the path, drops both references, and zeroes the struct. */
void located_binary_release(struct located_binary *located);

/*
 * Finds the best debug file for a stripped binary: one with DWARF, or failing that one with a symbol table. A file must
 * match by build id or, if either side has none, by the checksum in the binary's .gnu_debuglink. The caller releases
 * the result, whose `binary` is NULL if nothing was found.
 */
struct located_binary debug_search_for(struct debug_search *search, const struct located_binary *stripped);

/*
 * Like debug_search_for(), but stays out of users' FUSE mounts (base/user_mount.h). Probes are planned on the
 * recorder's main thread, and no ordinary user may decide how long that thread waits.
 */
struct located_binary debug_search_for_probes(struct debug_search *search, const struct located_binary *stripped);

/*
 * Like debug_search_for(), for a binary of which only the build id and the path are known. It looks only in the
 * directories of --debug-dir, and as a last resort accepts a file that has the build id but is stripped.
 */
struct located_binary debug_search_directories(struct debug_search *search, const char *build_id, const char *path);

/* The file with that build id in our own /usr/lib/debug/.build-id, or NULL. The caller frees it. Thread-safe. */
struct binary *debug_search_system(const char *build_id);

/*
 * Finds the file to which dwz moved the DWARF that `debug_file` has in common with other files. The caller frees the
 * result. NULL if `debug_file` refers to no such file, or if that file is missing, which adds a notice.
 */
struct binary *debug_search_for_shared(struct debug_search *search, const struct located_binary *debug_file);

/*
 * Looks for a .dwo or .dwp file of `owner`: at `path`, and then under the same base name beside `owner` and in the
 * directories of --debug-dir. Calls `accept` for each ELF file that it finds, until a call returns true, and returns
 * whether one did. `accept` must retain a candidate that it wants to keep.
 */
bool debug_search_for_split(struct debug_search *search, const struct located_binary *owner, const char *path,
                            bool (*accept)(void *context, struct binary *candidate), void *context);
