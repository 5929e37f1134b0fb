/*
 * Which code was at an address of one process at a given time, with its source lines. An entry holds from its time
 * until a later entry covers the address. Entries are numbered from 1. Not thread-safe.
 */
#pragma once

#include "binary/source_frame.h"
#include "runtime/perf_map/name_index.h"

/* The code from `offset` up to the next such offset comes from this line. */
struct code_line {
	uint32_t offset;
	uint32_t line;
	/* An offset into `file_names`. */
	uint32_t file;
};

/* A part of `lines`. */
struct line_range {
	uint32_t first;
	uint32_t count;
};

struct code_entry {
	uint64_t time_ns;
	struct line_range lines;
};

/* Starts as all zeros. */
struct code_history {
	/* Has a line for each entry, with the same number. */
	struct name_index index;
	ARRAY(struct code_entry) entries;
	ARRAY(struct code_line) lines;
	ARRAY(char) file_names;
	/* Some code has begun at an address that other code had before. */
	bool has_reuse;
};

void code_history_deinit(struct code_history *history);
size_t code_history_memory_bytes(const struct code_history *history);

/* Appends to `lines`. If `file` is NULL, it is the same as that of the last line, which must exist. */
void code_history_add_line(struct code_history *history, uint32_t offset, uint32_t line, const char *file);

/* Returns the entry's number, or 0 if the range cannot be code. The name "" says that the code there is unknown. */
uint32_t code_history_add(struct code_history *history, uint64_t start, uint64_t size_bytes, const char *name,
                          struct code_entry entry);

/* The entry that held at that time, or 0. */
uint32_t code_history_find(const struct code_history *history, uint64_t address, uint64_t time_ns);

/* The frame at an address that the entry covers. Its strings are valid until the history changes. */
struct source_frame code_history_frame(const struct code_history *history, uint32_t number, uint64_t address);
