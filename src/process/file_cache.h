/*
 * Opens the file behind a mapping while that file still exists, and keeps one code_file for each distinct file, however
 * many processes map it. Thread-safe.
 */
#pragma once

#include "process/code_file.h"
#include "process/system_access.h"

struct file_cache;

/* Tells which language's runtime an ELF file is. `recognize` may be NULL, and `context` must never be freed. */
struct runtime_recognizer {
	enum language (*recognize)(const void *context, const struct binary *binary);
	const void *context;
};

/* The cache holds only as many files as fit in `limit_bytes`. `system` must never be freed. */
struct file_cache *file_cache_create(const struct system_access *system, struct runtime_recognizer recognizer,
                                     size_t limit_bytes);

/* The cache is freed with its last reference. */
struct file_cache *file_cache_retain(struct file_cache *cache);
void file_cache_release(struct file_cache *cache);

/*
 * The file for a mapping that the kernel makes by itself, such as "[vdso]", or NULL for any other path. The reference
 * belongs to the cache.
 */
struct code_file *file_cache_kernel_code(const struct file_cache *cache, const char *path);

/* Stands in for every file that the cache has no room for. The reference belongs to the cache. */
struct code_file *file_cache_unknown(const struct file_cache *cache);

/*
 * Returns a new reference to the mapping's file, which has a `problem` in place of a `binary` if it could not be
 * read, and is file_cache_unknown() if the cache is full. Returns NULL for JIT code, which is anonymous memory or a
 * file that is not ELF. This blocks for as long as the file system does, but holds no lock meanwhile.
 */
struct code_file *file_cache_find(struct file_cache *cache, const struct mapping_origin *origin);

/*
 * Returns a new reference to the thread's root directory and credentials, or NULL if the thread is gone. Processes that
 * have the same root and credentials share one object, which saves descriptors.
 */
struct target_root *file_cache_root(struct file_cache *cache, uint32_t tid);

/* Drops each file that only the cache referred to, both at this call and at the previous one. */
void file_cache_sweep(struct file_cache *cache);
