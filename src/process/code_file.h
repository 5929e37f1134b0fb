/* What is behind executable memory: an ELF file, the vDSO, a JIT's output or the kernel. References are thread-safe. */
#pragma once

#include <stdatomic.h>

#include "binary/binary.h"
#include "binary/jit_map.h"
#include "binary/symbols.h"
#include "model/catalog.h"
#include "unwind/unwinder.h"

struct code_file {
	atomic_uint references;
	enum module_kind kind;
	/* As the first process to map it saw it. */
	char *path;
	uint64_t inode;
	struct target_root *root;
	/* Both are NULL if the file could not be opened, and for JIT code and the kernel. The table loads on request.
	 */
	struct binary *binary;
	struct unwind_table *table;
	struct jit_map *jit_map;
	/* Tells apart files with one path: they may lack a build id, or share it and differ only in their symbols. */
	uint32_t generation;

	/* The sink's, under its lock: the file's module in the segment with this number. */
	uint64_t segment_number;
	module_id module;

	/* It is the placeholder for a file that is being opened. Changed only under the lock of the process table. */
	struct file_request *_Atomic request;
	/* A reader thread has been asked to load what `table` lacks. */
	atomic_bool is_loading;
	/* When the opening or the loading was asked for, or 0. */
	_Atomic uint64_t requested_ns;

	/* The symbol reader's: when it last dropped the file's symbols, and whether a thread is blocked on them. */
	uint64_t symbols_dropped_ns;
	atomic_bool blocks_symbols;
};

/* Takes over `binary`, and adds a reference to `root`. Both may be NULL. */
struct code_file *code_file_create(enum module_kind kind, const char *path, struct binary *binary,
                                   struct target_root *root);

/* Stands for a file that has not been opened. No stack goes on through it, since nothing is known of its frames. */
struct code_file *code_file_create_unread(const char *path);

/* False while a stack through it has to wait for a reader thread. */
bool code_file_is_ready(const struct code_file *file);

struct code_file *code_file_retain(struct code_file *file);

/* Accepts NULL. */
void code_file_release(struct code_file *file);
DEFINE_CLEANUP(struct code_file *, code_file_release)
