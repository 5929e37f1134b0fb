/* What stack processing keeps for each code file: its unwind table, its runtime, and its module in the catalog. */
#pragma once

#include "runtime/runtime.h"
#include "unwind/table.h"

/* The runtimes that may attach to files. The list ends in NULL, and is never freed. */
struct runtime_settings {
	const struct runtime *const *runtimes;
	size_t limit_bytes;
};

struct file_state {
	struct file_extension base;

	/* NULL if no ELF file is behind the code. The table's data is loaded only by table_loader.h. */
	struct unwind_table *table;
	/* A job is queued that will load what the table lacks. */
	atomic_bool is_loading;
	/* For JIT code: how many reads of it are queued or in progress (see jit_reader.h). */
	atomic_uint pending_jit_reads;
	/* When the file began to wait for such a job or such reads, or 0. */
	_Atomic uint64_t load_requested_ns;

	/* Guards the attaching of a runtime, which is tried once. */
	pthread_mutex_t attach_lock;
	atomic_bool has_tried_runtimes;
	/* The file that the frames of the attached runtime belong to, or NULL. For JIT code it is this same file. */
	struct code_file *_Atomic runtime_file;
	/*
	 * These two are set only in the state of `runtime_file`: the runtime, and the runtime's own state, which is
	 * also the symbolizer of that file.
	 */
	const struct runtime *runtime;
	struct symbolizer *_Atomic runtime_state;
	/* `runtime_file` is another file, and this one holds a reference to it. */
	bool owns_runtime_file;

	/* The file's module in the catalog of the segment with this number. Guarded by the sink's lock. */
	uint64_t segment_number;
	module_id module;
};

/* Creates the state if another thread has not done so meanwhile. Use file_state_of() instead. */
struct file_state *file_state_create(struct code_file *file);

/* The state lives as long as the file. Any thread may call this, and it never blocks. */
static inline struct file_state *file_state_of(struct code_file *file)
{
	return (struct file_state *)file->extension ?: file_state_create(file);
}

/* Offers the file to each runtime, the first time that it is called. For an ELF file this may block. */
void file_attach_runtime(struct code_file *file, struct runtime_settings settings);

/*
 * False while a stack that passes through the file has to wait for it to be opened, for its unwind data, or for a copy
 * of JIT code.
 */
bool file_is_ready(struct code_file *file);

/* For a file that is not ready: when its opening or its unwind data was requested, or 0 if neither was. */
uint64_t file_awaited_since_ns(struct code_file *file);
