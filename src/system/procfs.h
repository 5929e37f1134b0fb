/* What /proc says about processes. Ids are those of our own pid namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

/* A file of /proc or /sys as a new string, or NULL with errno set. */
PRINTF_LIKE(1) char *read_kernel_file(const char *path_format, ...);

/* Fails unless /proc is mounted, and for our pid namespace. */
struct error *procfs_check(void);

struct process_status {
	/* Of the whole process, if a thread was asked about. */
	uint32_t pid;
	uint32_t parent_pid;
	/* In its own, innermost namespace. */
	uint32_t inner_pid;
	/* The process has ended, and only waits for its parent. */
	bool is_zombie;
	char name[64];
};

/* False if there is no such process or thread. */
bool procfs_status(uint32_t id, struct process_status *status);

/* When the process started, since 1970; 0 if unknown. */
uint64_t procfs_started_unix_ns(uint32_t pid);

/* Each gives an array for arrfree(). */
ARRAY(uint32_t) procfs_processes(void);
ARRAY(uint32_t) procfs_threads(uint32_t pid);

/* A thread through which the process's memory can be seen: not the main one, if that has exited. 0 if there is none. */
uint32_t procfs_live_thread(uint32_t pid);

/* Executable memory, as the kernel describes it. */
struct kernel_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	/* 0 for anonymous memory. */
	uint64_t inode;
	/* As the process sees it; may end in " (deleted)". */
	const char *path;
};

/* Calls `visit` for each executable mapping. False, with errno set, if they cannot be read. */
bool procfs_visit_mappings(uint32_t tid, void (*visit)(void *context, const struct kernel_mapping *mapping),
                           void *context);

/*
 * The inode of the file that is mapped at an address, with the permission 'r', 'w' or 'x'. 0 if there is no such
 * mapping, or if the mappings cannot be read.
 */
uint64_t procfs_inode_at(uint32_t tid, uint64_t address, char permission);

/*
 * Opens a thread's memory as O_RDONLY or O_RDWR, or returns -1 with errno set. The descriptor stays with the memory
 * that the thread has now, even if the thread replaces its program, or ends and another gets its id.
 */
int procfs_open_memory(uint32_t tid, int mode);
