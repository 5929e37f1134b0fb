/*
 * Encodes events as the bytes of one segment of a recording (docs/recording-format.md). The writer does no I/O. A file
 * header followed by the bytes of any segments is a valid recording.
 *
 * A writer is not thread-safe, and the lock that guards its catalog must be held for each writer_*() call. Those calls
 * are all cheap, because compression is left to batch_pack(), which needs no lock.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "model/event.h"
#include "model/session.h"

struct writer;

/* The uncompressed chunks that hold everything added between two calls of writer_take(). */
struct batch;

/* Appends the file header to `*bytes`. */
void recording_put_header(ARRAY(uint8_t) *bytes);

/* Begins a segment. The catalog must outlive the writer, and nothing else may call catalog_take_revisions() on it. */
struct writer *writer_create(struct catalog *catalog);
void writer_free(struct writer *writer);
DEFINE_CLEANUP(struct writer *, writer_free)

/* Events may be added in any order. Events with equal times are read back in the order in which they were added. */
void writer_add(struct writer *writer, const struct event *event);

/* Stores a notice in the recording, where `spperf info` shows it. */
void writer_add_notice(struct writer *writer, const char *text);

/* The uncompressed size of the events that have been added since the last writer_take(). */
size_t writer_pending_bytes(const struct writer *writer);

/*
 * Returns the events, notices and catalog changes since the last call. `session` describes this segment so far, with
 * the segment's own start, end and total losses. Set its `ended_cleanly` for the last batch of a file.
 */
struct batch *writer_take(struct writer *writer, const struct session *session);

/* The batch's size before compression. */
size_t batch_size_bytes(const struct batch *batch);

/*
 * Compresses a batch, appends it to `*bytes`, and frees it. Batches must be written in the order in which they were
 * taken.
 */
void batch_pack(struct batch *batch, ARRAY(uint8_t) *bytes);

/* Frees a batch without writing it. A reader then finds the segment damaged. */
void batch_free(struct batch *batch);
