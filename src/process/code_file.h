/*
 * A code file is the origin of some executable memory: an ELF file, the vDSO, the JIT code of one process, or the
 * kernel. Each becomes one module of a recording. Code files are reference-counted, and any thread may retain or
 * release one.
 */
#pragma once

#include <stdatomic.h>

#include "binary/binary.h"
#include "model/catalog.h"
#include "process/jit_code.h"
#include "process/system_access.h"

/*
 * The first member of the struct in which a higher layer keeps its own data about a file, as ingest/file_state.h does.
 * destroy() is called when the file is freed.
 */
struct file_extension {
	void (*destroy)(struct file_extension *extension);
};

/* What one ELF symbolizer remembers of a file even when it does not hold the file's symbols. */
struct symbols_status {
	/* When the symbolizer last evicted the symbols, or 0. */
	uint64_t evicted_ns;
	/* Reading the symbols has blocked a thread, and that thread is still blocked. */
	atomic_bool is_blocking;
};

struct code_file {
	atomic_uint references;
	enum module_kind kind;
	/* The path and the root directory are those of the first process that mapped the file. `root` may be NULL. */
	char *path;
	struct target_root *root;
	uint64_t inode;
	/* NULL for JIT code, for the kernel, and for a file that could not be opened. */
	struct binary *binary;
	/* For a file without a binary: tells the user why its code has no names, and what to do. May be NULL. */
	char *problem;
	/* The file is on a FUSE mount that only the target's user may enter (base/user_mount.h). */
	bool is_on_user_mount;
	/* The file contains the markers of spperf.h. */
	bool has_markers;
	/* As in struct module: the language whose runtime the ELF file is, or whose frames a MODULE_JIT stands for. */
	enum language language;
	/* For JIT code: the process that generated it. */
	struct process_identity owner;
	/* NULL unless `kind` is MODULE_JIT. */
	struct jit_code *jit;
	/*
	 * A number that is unique to each file that the file cache opens, and that becomes the generation of the file's
	 * locations. Files with the same path and build id share one module, even if the build id is empty or only
	 * their symbols differ, so this number keeps their locations apart.
	 */
	uint32_t generation;

	/* The file has not been opened, so nothing is known about its code, and no stack is unwound past it. */
	bool is_unread;
	/* Set while this is the placeholder for a file that is being opened. Changes under the process table's lock. */
	struct file_request *_Atomic request;
	/* For a placeholder: when the opening of the file was requested. */
	uint64_t requested_ns;

	/* NULL until ingest/file_state.h first needs it. */
	struct file_extension *_Atomic extension;

	/* Stacks and the spans of instrumented functions each have an ELF symbolizer, which must not delay the other.
	 */
	struct symbols_status for_stacks;
	struct symbols_status for_spans;
};

/* Takes over `binary`, and adds a reference to `root`. Both may be NULL. */
struct code_file *code_file_create(enum module_kind kind, const char *path, struct binary *binary,
                                   struct target_root *root);

/* Creates a file that has `is_unread` set. */
struct code_file *code_file_create_unread(const char *path);

struct code_file *code_file_retain(struct code_file *file);

/* Accepts NULL. */
void code_file_release(struct code_file *file);
DEFINE_CLEANUP(struct code_file *, code_file_release)
