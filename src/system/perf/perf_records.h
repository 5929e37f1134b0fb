/* Parses the perf records that report mmap, fork, exec and exit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "system/perf/perf_event.h"
#include "system/procfs.h"

/* The layouts of these four records are specified in perf_event_open(2). */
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
	/* A new process. New threads are not reported. */
	CHANGE_FORK,
	CHANGE_EXEC,
	/* The exit of any thread, not only of a whole process. */
	CHANGE_EXIT,
	/* Records were lost because the buffer was full. */
	CHANGE_LOST,
};

/* One parsed record. The members that do not apply to its kind are zero. */
struct process_change {
	enum change_kind kind;
	uint64_t time_ns;
	uint32_t pid;
	uint32_t tid;
	uint32_t parent_pid;
	uint64_t lost_count;
	/* For CHANGE_MAPPING. The path points into the record, and is valid only as long as the record is. */
	struct kernel_mapping mapping;
};

/* The attributes of a dummy event that counts nothing, produces these records, and wakes its reader for each one. */
struct perf_event_attr process_change_attributes(void);

/* Parses a record of such a dummy event. Returns false if the record is not one of the changes above. */
bool process_change_parse(const struct perf_event_header *record, struct process_change *change);
