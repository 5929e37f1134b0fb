/*
 * Named ranges of code by address: the lines of a perf map, or the like from a jitdump. Lines are numbered from 1 in
 * the order of their adding. Not thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/map.h"

/* An index takes at most 2 to the power of this many lines. */
#define NAME_INDEX_LINE_BITS 22
/* How many of the lines that touch a page are tried, so that a look-up takes bounded time. */
#define NAME_INDEX_SEARCH_LIMIT 16384

struct map_line {
	uint64_t start;
	uint32_t size_bytes;
	/* An offset into `names`. */
	uint32_t name;
};

struct page_lines {
	uint64_t key;
	ARRAY(uint32_t) value;
};

/* Starts as all zeros. */
struct name_index {
	ARRAY(struct map_line) lines;
	/* For each line, how many bytes of the map had been read before it. */
	ARRAY(uint32_t) positions;
	ARRAY(char) names;
	/* For each page, the numbers of the lines that touch it, oldest first. */
	MAP(struct page_lines) pages;
	size_t page_link_count;
};

void name_index_deinit(struct name_index *index);
size_t name_index_memory_bytes(const struct name_index *index);
bool name_index_is_full(const struct name_index *index);

/* Parses and adds a line, unless it changes nothing. Returns false if it is not of the form `START SIZE NAME`. */
bool name_index_add(struct name_index *index, char *line, uint32_t position);

/* Adds a line, and returns its number. Returns 0 if the range is empty, or too large to be code. */
uint32_t name_index_append(struct name_index *index, uint64_t start, uint64_t size_bytes, const char *name,
                           uint32_t position);

/* The numbers of the lines that touch the address's page, oldest first. Valid until the next line is added. */
ARRAY(const uint32_t) name_index_near(const struct name_index *index, uint64_t address);

bool name_index_covers(const struct name_index *index, uint32_t number, uint64_t address);

/* The number of lines that began before that position. */
uint32_t name_index_count_before(const struct name_index *index, uint64_t position);

/* Of the first `count` lines, the number of the newest that covers the address, or 0. */
uint32_t name_index_find_newest(const struct name_index *index, uint64_t address, uint32_t count);

/* The number of the oldest line that covers the address, or 0. */
uint32_t name_index_find_oldest(const struct name_index *index, uint64_t address);

/* Valid until the next line is added. */
const char *name_index_name(const struct name_index *index, uint32_t number);
