#include "unwind/cfi_memory.h"

/* A row takes 16 bytes for each register, and real register numbers stay below a few hundred. */
#define REQUEST_LIMIT_BYTES (64u << 10)
/* Memory that is freed again still counts, so this must allow for a function with thousands of epilogues. */
#define TOTAL_LIMIT_BYTES (64u << 20)
/*
 * Requests up to this size do not count. In a file without a search table, libdw makes such requests to index every
 * function before the one that it looks for, and there may be millions.
 */
#define UNCOUNTED_BYTES 128

static __thread bool is_limited;
static __thread size_t allocated_bytes;

void cfi_memory_begin_limit(void)
{
	is_limited = true;
	allocated_bytes = 0;
}

void cfi_memory_end_limit(void)
{
	is_limited = false;
}

bool cfi_memory_allows(size_t size_bytes)
{
	if (!is_limited || size_bytes <= UNCOUNTED_BYTES)
		return true;
	if (size_bytes > REQUEST_LIMIT_BYTES || allocated_bytes + size_bytes > TOTAL_LIMIT_BYTES)
		return false;
	allocated_bytes += size_bytes;
	return true;
}
