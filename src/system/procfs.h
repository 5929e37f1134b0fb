/* Reads information about processes from /proc. All pids and tids are those of spperf's own pid namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/*
 * Reads a text file of /proc or /sys into a new string. Returns NULL if the file is empty, or with errno set if it
 * cannot be read.
 */
PRINTF_LIKE(1) char *read_kernel_file(const char *path_format, ...);

/* Fails unless /proc is mounted and belongs to our pid namespace. */
struct error *procfs_check(void);

struct process_status {
	/* The id of the process (the thread group), even if the status is that of a thread. */
	uint32_t pid;
	uint32_t parent_pid;
	/* The pid in the process's own, innermost pid namespace. */
	uint32_t inner_pid;
	/* All threads have exited, and the parent has not reaped the process yet. */
	bool is_zombie;
	char name[64];
};

/* Reads the status of the process or thread `id`. Returns false if there is no such process or thread. */
bool procfs_status(uint32_t id, struct process_status *status);

/* The process's start time in nanoseconds since 1970, or 0 if it is unknown. */
uint64_t procfs_started_unix_ns(uint32_t pid);

/* Whether the child has the memory layout that it got from this parent, because neither has called exec since. */
bool procfs_is_fork_of(uint32_t child, uint32_t parent);

/* The pids of all processes, and the tids of one process's threads. The caller frees the array. */
ARRAY(uint32_t) procfs_processes(void);
ARRAY(uint32_t) procfs_threads(uint32_t pid);

/*
 * Returns a thread through which /proc shows the process's memory and mappings, or 0 if there is none. This is the main
 * thread, unless the main thread has exited.
 */
uint32_t procfs_live_thread(uint32_t pid);

/* One memory mapping, as /proc/PID/maps or a perf mmap record describes it. */
struct kernel_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	/* 0 for anonymous memory. */
	uint64_t inode;
	/* The path in the process's own view of the file system. It may end in " (deleted)". */
	const char *path;
};

/* Whether the mapping is plain memory: it has no file, or one of those that the kernel makes up for such memory. */
bool mapping_is_memory(const struct kernel_mapping *mapping);

/* Whether the mapping is plain memory, or could be a file that only serves as memory, such as one on hugetlbfs. */
bool mapping_may_be_memory(const struct kernel_mapping *mapping);

/* Calls `visit` for each executable mapping. Returns false, with errno set, if the mappings cannot be read. */
bool procfs_visit_mappings(uint32_t tid, void (*visit)(void *context, const struct kernel_mapping *mapping),
                           void *context);

/* Like procfs_visit_mappings(), for all mappings, whatever their permissions are. */
bool procfs_visit_all_mappings(uint32_t tid, void (*visit)(void *context, const struct kernel_mapping *mapping),
                               void *context);

/*
 * Returns the inode of the file that is mapped at `address` with `permission`, which is 'r', 'w' or 'x'. Returns 0 if
 * there is no such mapping, or if the mappings cannot be read.
 */
uint64_t procfs_inode_at(uint32_t tid, uint64_t address, char permission);

/*
 * Opens a thread's memory with `mode` O_RDONLY or O_RDWR, or returns -1 with errno set. The descriptor refers to the
 * address space that the thread has now, even if the thread later calls exec, or exits and its id is reused.
 */
int procfs_open_memory(uint32_t tid, int mode);
