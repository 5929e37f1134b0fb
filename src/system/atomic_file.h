/*
 * Writes to a path that the user named, such as the value of `-o`. A regular file is written as a temporary file and
 * then renamed, so it appears complete or not at all, and a failure leaves an existing file untouched. Missing
 * directories are created and symbolic links are followed. A device, a FIFO and "-" (stdout) are written directly.
 */
#pragma once

#include <stdio.h>

#include "base/cleanup.h"
#include "base/error.h"

struct atomic_file;

/* Unless the program ignores SIGXFSZ, a write beyond `ulimit -f` kills it instead of failing. */
struct error *atomic_file_open(const char *path, struct atomic_file **out);

/* The caller need not check its writes to this stream: atomic_file_commit() reports their failure. */
FILE *atomic_file_stream(const struct atomic_file *file);

/* Flushes the stream and gives a regular file its final name. Do not use the stream afterwards. */
struct error *atomic_file_commit(struct atomic_file *file);

/* Deletes the temporary file, unless it was committed. */
void atomic_file_free(struct atomic_file *file);
DEFINE_CLEANUP(struct atomic_file *, atomic_file_free)

/* Flushes any stream. Fails with "cannot write NAME: REASON" if this or an earlier write to the stream has failed. */
struct error *flush_stream(FILE *stream, const char *name);
