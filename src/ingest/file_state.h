/* What stack processing keeps for each code file: its unwind table, its symbolizer, and its module in the catalog. */
#pragma once

#include "symbolize/symbolizer.h"
#include "unwind/table.h"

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

	/* For a MODULE_JIT: what names its frames, which is a perf map or a language's table of names. May be NULL. */
	struct symbolizer *_Atomic symbolizer;
	/* Guards the search for a perf map, which is made once. */
	pthread_mutex_t attach_lock;
	atomic_bool has_tried_perf_map;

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

/* Gives the JIT code of a process its perf map, the first time that it is called. */
void file_attach_perf_map(struct code_file *file, size_t limit_bytes);

/* The generation of a frame in the JIT code of a process. It calls file_attach_perf_map(). */
uint32_t file_jit_generation(struct code_file *file, uint64_t address, uint64_t time_ns, size_t limit_bytes);

/*
 * False while a stack that passes through the file has to wait for it to be opened, for its unwind data, or for a copy
 * of JIT code.
 */
bool file_is_ready(struct code_file *file);

/* For a file that is not ready: when its opening or its unwind data was requested, or 0 if neither was. */
uint64_t file_awaited_since_ns(struct code_file *file);
