/*
 * Turns events into the bytes of one segment of a recording (docs/recording-format.md). It does no I/O: the file
 * header followed by the bytes of any segments is a recording.
 *
 * A writer is not thread-safe. Its catalog's lock must be held for each writer_*() call, all of which are cheap.
 * Compressing is left to batch_pack(), which needs no lock.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "model/event.h"
#include "model/session.h"

struct writer;

/* What was added between two calls of writer_take(). */
struct batch;

/* Appends the start of a file to the array `*bytes`. */
void recording_put_header(ARRAY(uint8_t) *bytes);

/* Begins a segment. The catalog must outlive the writer, which is the only taker of its revisions. */
struct writer *writer_create(struct catalog *catalog);
void writer_free(struct writer *writer);
DEFINE_CLEANUP(struct writer *, writer_free)

/* Events may come in any order. Those with equal times are read in the order in which they were added. */
void writer_add(struct writer *writer, const struct event *event);

/* Keeps a line that was said while recording, for `spperf info`. */
void writer_add_notice(struct writer *writer, const char *text);

/* The size of the events that wait for writer_take(), before compression. */
size_t writer_pending_bytes(const struct writer *writer);

/*
 * Takes the events, notices and catalog changes since the last call. `session` describes this segment so far: its
 * own start and end, and all its own losses. Set `ended_cleanly` in the last batch of a file.
 */
struct batch *writer_take(struct writer *writer, const struct session *session);

/* Before compression. */
size_t batch_size_bytes(const struct batch *batch);

/* Compresses a batch, appends it to the array `*bytes`, and frees it. Batches belong in the order of their taking. */
void batch_pack(struct batch *batch, ARRAY(uint8_t) *bytes);

/* Drops a batch unwritten. To a reader, the segment is then damaged. */
void batch_free(struct batch *batch);
