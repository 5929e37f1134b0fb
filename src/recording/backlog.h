/*
 * Keeps the most recent segments of a recording in memory, for the outputs that do not write straight to a file. The
 * segments are grouped into parts, which are queued and dropped whole. A backlog is not thread-safe.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "model/dump_cause.h"
#include "model/session.h"

/* One or more whole segments, as they would be stored in a file, and the time that they cover. */
struct backlog_part {
	ARRAY(uint8_t) bytes;
	uint64_t start_ns;
	uint64_t end_ns;
};

/* Starts as all zeros. */
struct backlog {
	/* The closed parts, oldest first. */
	ARRAY(struct backlog_part) parts;
	/* The part that is still being written. */
	struct backlog_part open;
	/* The total size of the closed parts and the open part. */
	size_t size_bytes;
};

void backlog_deinit(struct backlog *backlog);

/*
 * These two add to the open part. They take the arguments of the `write` and `end_segment` callbacks of a sink's
 * output.
 */
void backlog_write(struct backlog *backlog, const uint8_t *bytes, size_t size_bytes);
void backlog_end_segment(struct backlog *backlog, const struct session *session);

/* Moves the open part to the end of the queue, and begins a new one. Call it only right after the end of a segment. */
void backlog_close_part(struct backlog *backlog);

/* Removes and returns the oldest closed part, which must exist. The caller frees its bytes. */
struct backlog_part backlog_take(struct backlog *backlog);

/* Drops the closed parts that ended at or before `time_ns`. */
void backlog_drop_before(struct backlog *backlog, uint64_t time_ns);

/* Drops the oldest parts, but never the newest, until the size is within the limit. Returns whether it dropped any. */
bool backlog_limit(struct backlog *backlog, size_t limit_bytes);

/* Joins the parts, after a file header, into a recording for recording_open_bytes(). The caller frees the array. */
ARRAY(uint8_t) backlog_join(const struct backlog_part *parts, size_t count);

/*
 * Returns the part to write after `last`, the final part of a dump, to store why the dump was written. `number` tells
 * apart the dumps of one run. The caller frees the part's bytes.
 */
struct backlog_part backlog_part_for_cause(const struct backlog_part *last, uint32_t number,
                                           const struct dump_cause *cause);

/*
 * Finds where to split a series of whole segments in two. Returns the offset of the first segment that begins at or
 * after the middle, or else of the last segment, so 0 if there is only one. The bytes must be the recorder's own, since
 * they are not checked.
 */
size_t segments_middle_offset(const uint8_t *bytes, size_t size_bytes);
