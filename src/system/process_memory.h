/* Reading the memory of another process while it runs. What is read is untrusted, and may be torn by its writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads through any live thread of the process. Returns how many bytes were read. If none were, errno says why. */
size_t process_memory_read(uint32_t tid, uint64_t address, void *to, size_t size_bytes);

struct memory_range {
	uint64_t address;
	void *to;
	size_t size_bytes;
	/* The result: all of the range was read. */
	bool is_read;
};

/*
 * Reads many ranges with few system calls, and sets `is_read` in those that it could read. Returns 0, or the errno that
 * kept it from reading the process at all.
 */
int process_memory_read_ranges(uint32_t tid, struct memory_range *ranges, size_t count);

/*
 * Of the whole pages in a range, the size of those at its start that are in memory or in swap, so that reading them
 * makes the kernel map nothing new. If the kernel does not tell, all pages count.
 */
size_t process_memory_count_touched(uint32_t tid, uint64_t address, size_t size_bytes);
