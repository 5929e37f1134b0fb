/*
 * Loads the unwind data of files on background threads, so that no thread that drains a ring waits for a file system.
 * The first load of a file also offers it to the runtimes. Thread-safe.
 */
#pragma once

#include "ingest/file_state.h"

struct table_loader;

/* `loaded` is called on a background thread each time that a file has become ready. */
struct table_loader *table_loader_create(struct runtime_settings runtimes, void (*loaded)(void *context),
                                         void *context);

/* Nothing is loaded before this. */
struct error *table_loader_start(struct table_loader *loader);

/* Queues a job to load what the file's unwind table lacks, if it lacks anything. Returns at once. */
void table_loader_request(struct table_loader *loader, struct code_file *file);

/* Does not wait for a job that a file system blocks. `loaded` is not called after this. */
void table_loader_free(struct table_loader *loader);
