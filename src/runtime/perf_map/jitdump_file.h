/*
 * Reads one jitdump file as it grows, into the history of a process's code. Linux specifies the format in
 * tools/perf/Documentation/jitdump-specification.txt. Not thread-safe.
 */
#pragma once

#include "runtime/perf_map/code_history.h"
#include "runtime/perf_map/jitdump_clock.h"
#include "runtime/perf_map/published_file.h"

#define JITDUMP_HEADER_BYTES 40

struct indexed_entry {
	/* The number that the JIT gave the code. */
	uint64_t key;
	uint32_t value;
};

struct waiting_lines {
	/* The address of the code. */
	uint64_t key;
	struct line_range value;
};

/* The owner sets the first four members, and the others start as zeros. */
struct jitdump_file {
	struct published_file published;
	struct jitdump_clock clock;
	/* The process's id in its own pid namespace. */
	uint32_t inner_pid;
	/* The file is an ancestor's, so of the ancestor's records only those from before the fork count. */
	bool is_inherited;

	uint8_t header[JITDUMP_HEADER_BYTES];
	uint32_t writer_pid;
	/* How much the writer adds to the addresses of its source lines. */
	uint32_t line_bias;
	/* Where the next record starts. 0 until the header has been read. */
	uint64_t offset;
	uint64_t total_bytes;
	MAP(struct indexed_entry) by_code_index;
	/* Source lines come before the code that they belong to. */
	MAP(struct waiting_lines) lines_by_address;

	/* All that had been written at this time has been read. */
	uint64_t read_at_ns;
	/* The same, except that it stands still while the file is half written, and once reading has stopped. */
	uint64_t complete_ns;
	/* The latest time of any record, also of one that is half written. */
	uint64_t latest_ns;
	/* The file ends in the middle of a record. */
	bool is_half_written;
	/* The writer has been seen to keep records in a buffer, so more may come for a time that has been read. */
	bool is_buffered;
	/* No more is read, and `published.problem` says why. The code of later samples is not known. */
	bool has_stopped;
};

void jitdump_file_deinit(struct jitdump_file *file);
size_t jitdump_file_memory_bytes(const struct jitdump_file *file);

/* Reads a piece of the file, which it first opens if need be. Returns whether there may be more. */
bool jitdump_file_read(struct jitdump_file *file, struct code_history *history);

/* All records from before this time have been read, as far as can be told. */
static inline uint64_t jitdump_file_known_until_ns(const struct jitdump_file *file)
{
	return MAX(file->latest_ns, file->complete_ns);
}

/* Gives the file up. `reason` continues a sentence that starts with the file's path. */
void jitdump_file_stop(struct jitdump_file *file, const char *reason);
