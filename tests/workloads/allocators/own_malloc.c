/*
 * For tests of --alloc: an allocator that spperf does not know, for LD_PRELOAD. It never reuses memory. malloc() ends
 * by jumping to an exported function, and with THROUGH_POINTER it jumps through a pointer, which cannot be followed.
 */
#include <stddef.h>
#include <string.h>

void *take_from_pool(size_t size_bytes);
void *malloc(size_t size_bytes);
void *calloc(size_t count, size_t size_bytes);
void *realloc(void *block, size_t size_bytes);
void free(void *block);

static _Alignas(16) char pool[1 << 24];
static size_t used_bytes;

__attribute__((noinline)) void *take_from_pool(size_t size_bytes)
{
	void *block = pool + used_bytes;
	used_bytes += (size_bytes + 15) & ~(size_t)15;
	return block;
}

#ifdef THROUGH_POINTER
static void *(*volatile take)(size_t) = take_from_pool;
#else
#define take take_from_pool
#endif

void *malloc(size_t size_bytes)
{
	return take(size_bytes);
}

void *calloc(size_t count, size_t size_bytes)
{
	return memset(take_from_pool(count * size_bytes), 0, count * size_bytes);
}

void *realloc(void *block, size_t size_bytes)
{
	void *moved = take_from_pool(size_bytes);
	return block ? memmove(moved, block, size_bytes) : moved;
}

void free(void *block)
{
	__asm__ volatile("" : : "r"(block));
}
