/* The settings of the process table (processes.h): its limits, its source of changes, and its callbacks. */
#pragma once

#include "process/file_cache.h"
#include "system/perf/perf_records.h"

/* An ELF file that a target has mapped as code. */
struct file_mapping {
	struct mapping_origin origin;
	/* Always has a binary. While a reference to it is held, all mappings of that file have this same pointer. */
	struct code_file *file;
	/* Subtract this from an address in the process to get the address in the ELF file. */
	uint64_t bias;
	/* The process got the mapping from its parent, by fork. */
	bool is_inherited;
};

/* The callback from which the table gets the targets' mmap, fork, exec and exit records. */
struct change_source {
	void *context;
	/*
	 * Returns the changes that happened before the call and were not returned yet, sorted by time. They stay valid
	 * until the next call. The table calls this from any thread, but from one at a time.
	 */
	ARRAY(const struct process_change) (*take)(void *context);
};

/* These are called on the main thread, from processes_announce() and processes_forget(), with no lock held. */
struct process_listener {
	void *context;
	void (*file_mapped)(void *context, const struct file_mapping *mapped);
	void (*process_gone)(void *context, uint32_t pid);
};

/* These are called on any thread. The table may be locked, so these functions must not call into it. */
struct process_reporter {
	void *context;
	/* A placeholder has been replaced by its file, so the stacks that waited for the file can be unwound. */
	void (*file_opened)(void *context);
	/* A process with JIT code has forked, and `file` stands for the child's copy of that code. */
	void (*jit_code_forked)(void *context, struct code_file *file);
	/* `count` changes were lost, because a perf buffer was full. */
	void (*changes_lost)(void *context, uint64_t count);
	/* A message for the user. `is_loss` says that events are missing from the recording. */
	void (*notice)(void *context, const char *text, bool is_loss);
};

struct process_settings {
	const struct system_access *system;
	struct runtime_recognizer recognizer;
	struct change_source changes;
	struct process_listener listener;
	struct process_reporter reporter;
	/* The memory for all address spaces together. */
	size_t mappings_limit_bytes;
	/* The memory for open files. The files that wait to be opened may take as much again. */
	size_t files_limit_bytes;
	/* A forked child does not inherit its parent's entry in the table (--no-children). */
	bool ignores_children;
};
