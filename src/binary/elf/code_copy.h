/* Recognizes a copy of a binary's code, such as the one that a program makes to move its text to huge pages. */
#pragma once

#include "binary/binary.h"

/* The instruction that the kernel writes at a uprobe. A copy of probed code contains it too. */
#if defined(__x86_64__)
static const uint8_t BREAKPOINT[] = { 0xcc };
#else
static const uint8_t BREAKPOINT[] = { 0xa0, 0x00, 0x20, 0xd4 };
#endif

/*
 * Whether the bytes in memory differ from those in the file only by breakpoints, of which there may be at most
 * `breakpoint_limit`. Both must start at an address at which an instruction could start.
 */
bool is_copy_of_code(const uint8_t *in_memory, const uint8_t *in_file, size_t size_bytes, size_t breakpoint_limit);

/* An executable segment of a binary, at its address in a process. */
struct loaded_segment {
	uint64_t start;
	/* The address in the process, minus the ELF address. */
	uint64_t bias;
	/* The segment's bytes in the file. They live as long as the binary. */
	struct cursor bytes;
};

/*
 * Finds where a process has the binary's executable segments, given that it maps the page at `file_offset` to
 * `address`. Segments can share a page of the file, so the result may have a few alternatives for each. The caller
 * frees the array.
 */
ARRAY(struct loaded_segment) find_loaded_segments(const struct binary *binary, uint64_t address, uint64_t file_offset);
