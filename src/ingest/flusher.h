/* Compresses the sink's segments and writes them to its output, oldest first. */
#pragma once

#include <stdbool.h>

struct sink;

/*
 * Writes what the sink holds now, so that the output is a valid recording whatever happens next. Call it before
 * flusher_run(). Returns false if the output failed.
 */
bool flusher_write_first_batch(struct sink *sink);

/* Runs until the last segment is written or the output fails. A segment ends only after it has been symbolized. */
void flusher_run(struct sink *sink);
