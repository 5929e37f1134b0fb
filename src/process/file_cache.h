/* From the kernel's description of a mapping to its file, opened while it is still there. Thread-safe. */
#pragma once

#include "process/code_file.h"
#include "system/procfs.h"

/* A mapping in a process, and all that is needed to open its file. */
struct mapping_origin {
	uint32_t pid;
	/* The thread that made it, or any live one. */
	uint32_t tid;
	/* 0 if it was there before we looked. */
	uint64_t time_ns;
	struct kernel_mapping mapping;
	/* The process's, as last seen; may be NULL. */
	struct target_root *root;
};

struct file_cache;

struct file_cache *file_cache_create(void);

/* Adds a reference. file_cache_free() drops one. */
struct file_cache *file_cache_retain(struct file_cache *cache);
void file_cache_free(struct file_cache *cache);

/* Before its first use. */
void file_cache_limit_memory(struct file_cache *cache, size_t limit_bytes);

/* Both belong to the cache. The second stands for any file for which there was no room. */
struct code_file *file_cache_vdso(const struct file_cache *cache);
struct code_file *file_cache_unknown(const struct file_cache *cache);

/*
 * A new reference, to a file without a binary if it could not be opened. NULL if the memory is anonymous, or from
 * something other than an ELF file: that is JIT code. It blocks for as long as the file system does, with no lock held.
 */
struct code_file *file_cache_find(struct file_cache *cache, const struct mapping_origin *origin);

/* The thread's root and rights, shared with the processes that have the same: a new reference, or NULL if it is gone.
 */
struct target_root *file_cache_root(struct file_cache *cache, uint32_t tid);

/* Drops the files that nobody else has held since the last call. */
void file_cache_sweep(struct file_cache *cache);

/* A descriptor for the very file that was mapped, or -1 with errno set. */
int mapping_open(const struct mapping_origin *origin);
