/*
 * Loads the unwind data of files on background threads, so that no thread that drains a ring waits for a file system.
 * Thread-safe.
 */
#pragma once

#include "ingest/jit_reader.h"

struct table_loader;

/* `loaded` is called on a background thread each time that a file has become ready. */
struct table_loader *table_loader_create(void (*loaded)(void *context), void *context);

/*
 * Gives the loader a jit_reader, if `system` can read memory. The unwind data of JIT code is the code itself. Call this
 * before table_loader_start().
 */
void table_loader_enable_jit(struct table_loader *loader, const struct system_access *system, size_t limit_bytes);

/* NULL if JIT code cannot be read. */
struct jit_reader *table_loader_jit_reader(const struct table_loader *loader);

/* Nothing is loaded before this. */
struct error *table_loader_start(struct table_loader *loader);

/* Queues a job to load what the file's unwind table lacks, if it lacks anything. Returns at once. */
void table_loader_request(struct table_loader *loader, struct code_file *file);

/* Does not wait for a job that a file system blocks. `loaded` is not called after this. */
void table_loader_free(struct table_loader *loader);
