/*
 * The interface through which the process table reaches the operating system: the time, the state of processes, and
 * their files. A recorder passes `live_system` (live_system.h). A test passes its own functions, and then needs neither
 * a process nor /proc.
 *
 * Any thread may call these functions. A thread that was blocked on a file system may call them even after the table is
 * freed.
 */
#pragma once

#include "base/target_root.h"
#include "system/process_memory.h"
#include "system/procfs.h"

/* An executable mapping of one process, with all that is needed to open its file. */
struct mapping_origin {
	uint32_t pid;
	/* The thread that made the mapping, or else any live thread of the process. */
	uint32_t tid;
	/* When the mapping was made. 0 if it was read from /proc, so that its time is not known. */
	uint64_t time_ns;
	struct kernel_mapping mapping;
	/* The process's root directory and credentials, as last seen. May be NULL. */
	struct target_root *root;
};

/* What a JIT runtime needs in order to find the names that one process publishes. */
struct process_identity {
	/* The process's id in its own pid namespace, or 0 if the process is gone. */
	uint32_t inner_pid;
	/* When the process started, in nanoseconds since 1970, or 0 if that is not known. */
	uint64_t started_unix_ns;
	/* The process's parent, if neither has called exec since the fork. Otherwise 0. */
	uint32_t forked_from;
};

typedef void (*mapping_visitor)(void *context, const struct kernel_mapping *mapping);

struct system_access {
	/* The clock that the times of events and changes are on. */
	uint64_t (*now_ns)(void);

	/*
	 * Opens the mapped file for reading, and may block for a long time. The error's message tells the user why the
	 * file cannot be opened and what to do, and does not name the file.
	 */
	struct error *(*open_mapped_file)(const struct mapping_origin *origin, int *fd, struct stat *status);

	/* Whether the process still has that mapping. */
	bool (*is_still_mapped)(const struct mapping_origin *origin);

	/* A new reference to the thread's root directory and credentials, or NULL if the thread is gone. */
	struct target_root *(*open_root)(uint32_t tid);

	/* A thread through which the process's mappings can be read, or 0 if none is left. */
	uint32_t (*find_live_thread)(uint32_t pid);

	/* Calls `visit` for each executable mapping. Returns false, with errno set, if they cannot be read. */
	bool (*visit_mappings)(uint32_t tid, mapping_visitor visit, void *context);

	/* Like visit_mappings(), for all mappings, executable or not, in the order of their addresses. */
	bool (*visit_all_mappings)(uint32_t tid, mapping_visitor visit, void *context);

	/* As process_memory_count_touched() does. */
	size_t (*count_touched_bytes)(uint32_t tid, uint64_t address, size_t size_bytes);

	/* Whether the process has ended and its parent has reaped it. */
	bool (*is_gone)(uint32_t pid);

	struct process_identity (*identify)(uint32_t pid);

	/* Reads the process's memory as process_memory_read() does, and may block for a long time. May be NULL. */
	size_t (*read_memory)(uint32_t tid, uint64_t address, void *to, size_t size_bytes);

	/* The same for process_memory_read_ranges(). */
	int (*read_ranges)(uint32_t tid, struct memory_range *ranges, size_t count);
};
