/*
 * Replaces malloc(), calloc() and realloc() for the whole program, including its libraries. Many callers cannot report
 * a failed allocation: libdw exits, yajl crashes, and a stream from open_memstream() drops text. So a failure is
 * handled as base/memory.h describes, and only very large requests return NULL. Only the spperf binary links this file,
 * and a build with a sanitizer uses the sanitizer's allocator instead.
 */
#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/shortage.h"
#include "unwind/cfi_memory.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define HAS_SANITIZER
#endif
#endif

#if defined(__GLIBC__) && !defined(HAS_SANITIZER)

/* A request for more than this may come from a size in a damaged file, so its caller is prepared for NULL. */
#define OPTIONAL_BYTES (1u << 30)
/*
 * calloc() may return NULL above this size. Compressed DWARF is unpacked into zeroed memory, and a recording can do
 * without it.
 */
#define OPTIONAL_ZEROED_BYTES (8u << 20)

void *__libc_malloc(size_t size_bytes);
void *__libc_calloc(size_t count, size_t size_bytes);
void *__libc_realloc(void *memory, size_t size_bytes);

static void *fail_allocation(void)
{
	errno = ENOMEM;
	shortage_note();
	return NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t size_bytes)
{
	if (!cfi_memory_allows(size_bytes))
		return NULL;
	return __libc_malloc(size_bytes)
	               ?: size_bytes > OPTIONAL_BYTES ? fail_allocation()
	                                              : RETRY_ALLOCATION(__libc_malloc(size_bytes));
}

void *calloc(size_t count, size_t size_bytes)
{
	void *memory = __libc_calloc(count, size_bytes);
	if (memory)
		return memory;
	return count > OPTIONAL_ZEROED_BYTES / MAX(size_bytes, 1) ? fail_allocation()
	                                                          : RETRY_ALLOCATION(__libc_calloc(count, size_bytes));
}

void *realloc(void *memory, size_t size_bytes)
{
	if (!cfi_memory_allows(size_bytes))
		return NULL;
	void *moved = __libc_realloc(memory, size_bytes);
	if (moved || !size_bytes)
		return moved;
	return size_bytes > OPTIONAL_BYTES ? fail_allocation() : RETRY_ALLOCATION(__libc_realloc(memory, size_bytes));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
