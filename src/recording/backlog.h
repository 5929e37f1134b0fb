/* The recent past of a recording, in memory: a queue of parts, each of whole segments. It is not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "model/session.h"

struct backlog_part {
	/* An array. */
	ARRAY(uint8_t) bytes;
	uint64_t start_ns;
	uint64_t end_ns;
};

/* Starts as all zeros. */
struct backlog {
	/* An array, oldest first. */
	ARRAY(struct backlog_part) parts;
	/* The part that is still being written. */
	struct backlog_part open;
	/* Of all the parts, and the open one. */
	size_t size_bytes;
};

void backlog_deinit(struct backlog *backlog);

/* Each adds to the open part what a sink_output is given. */
void backlog_write(struct backlog *backlog, const uint8_t *bytes, size_t size_bytes);
void backlog_end_segment(struct backlog *backlog, const struct session *session);

/* After the end of a segment: queues the open part. */
void backlog_close_part(struct backlog *backlog);

/* Removes the oldest part. The caller frees its bytes. */
struct backlog_part backlog_take(struct backlog *backlog);

/* Drops the parts that had ended by then. */
void backlog_drop_before(struct backlog *backlog, uint64_t time_ns);

/* Drops the oldest parts, but never the newest, until the size is within the limit. Returns whether it dropped any. */
bool backlog_limit(struct backlog *backlog, size_t limit_bytes);

/* These parts as a recording, for recording_open_bytes(): a new array. */
ARRAY(uint8_t) backlog_join(const struct backlog_part *parts, size_t count);

/* The offset of the segment that begins nearest to the middle of these whole segments, or 0 if there is only one. */
size_t segments_middle_offset(const uint8_t *bytes, size_t size_bytes);
