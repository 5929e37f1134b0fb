/* The records in which perf_event tells of mmap, fork, exec and exit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "system/perf/perf_event.h"
#include "system/procfs.h"

/* The layouts are those of perf_event_open(2). */
struct mmap2_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t address, length, file_offset;
	uint32_t major, minor;
	uint64_t inode, inode_generation;
	uint32_t protection, flags;
	char path[];
};

struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	char name[];
};

struct lost_record {
	struct perf_event_header header;
	uint64_t id, count;
};

enum change_kind {
	CHANGE_MAPPING,
	/* Of a process: new threads are not reported. */
	CHANGE_FORK,
	CHANGE_EXEC,
	/* Of any thread. */
	CHANGE_EXIT,
	/* The buffer was full. */
	CHANGE_LOST,
};

struct process_change {
	enum change_kind kind;
	uint64_t time_ns;
	uint32_t pid;
	uint32_t tid;
	uint32_t parent_pid;
	uint64_t lost_count;
	/* Its path lies in the record. */
	struct kernel_mapping mapping;
};

/* An event that counts nothing, gives these records, and wakes its reader for each. */
struct perf_event_attr process_change_attributes(void);

/* False for a record that tells of no change. */
bool process_change_parse(const struct perf_event_header *record, struct process_change *change);
