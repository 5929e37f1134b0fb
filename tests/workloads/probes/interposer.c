/*
 * A custom allocator for LD_PRELOAD that forwards to glibc's: malloc() with a call, and the other functions with tail
 * calls. Each allocation passes through two allocators, and --alloc must count it only once.
 */
#include <stddef.h>

void *__libc_malloc(size_t size_bytes);
void *__libc_calloc(size_t count, size_t size_bytes);
void *__libc_realloc(void *block, size_t size_bytes);
void __libc_free(void *block);
void *malloc(size_t size_bytes);
void *calloc(size_t count, size_t size_bytes);
void *realloc(void *block, size_t size_bytes);
void free(void *block);

static volatile size_t block_count;

void *malloc(size_t size_bytes)
{
	void *block = __libc_malloc(size_bytes);
	block_count += block != NULL;
	return block;
}

void *calloc(size_t count, size_t size_bytes)
{
	return __libc_calloc(count, size_bytes);
}

void *realloc(void *block, size_t size_bytes)
{
	return __libc_realloc(block, size_bytes);
}

void free(void *block)
{
	__libc_free(block);
}
