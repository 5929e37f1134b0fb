/*
 * Limits the memory that libdw may allocate while it interprets call frame information. libdw grows a row to the
 * highest register number that the data names, and copies the row for each DW_CFA_remember_state. So a few bytes in a
 * damaged or hostile file can make it fill gigabytes. libdw has no limit of its own, but it fails cleanly if an
 * allocation does.
 *
 * The limit takes effect only in a program whose malloc() and realloc() consult cfi_memory_allows(), as those in
 * cli/allocator.c do. Each thread has its own limit.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The calling thread is limited between these two calls. */
void cfi_memory_begin_limit(void);
void cfi_memory_end_limit(void);

/* Whether the calling thread may allocate this much now. If so, the size counts towards the thread's limit. */
bool cfi_memory_allows(size_t size_bytes);
