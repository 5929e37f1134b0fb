/* The state of an open recording, which the reader's modules share. Code outside recording/ uses recording/reader.h. */
#pragma once

#include "base/array.h"
#include "base/notices.h"
#include "model/catalog.h"
#include "recording/input.h"

/* In a segment's `sources`: the merged session has no room for this perf event, so its samples are left out. */
#define SOURCE_DROPPED UINT8_MAX

/* One segment of a recording, with what is needed to translate its times and ids to those of the whole recording. */
struct recorded_segment {
	struct segment_summary summary;
	/* The segment's own range of `recording->chunks`. */
	const struct chunk *chunks;
	size_t chunk_count;

	/* Added to the segment's times, modulo 2^64, to put them on the recording's time axis. */
	uint64_t shift_ns;
	/* Added to the start time of each thread, to keep it distinct from the threads of an overlapping run. */
	uint64_t start_time_offset;
	/* Whether the segment directly follows the previous one in the same run of the recorder. */
	bool continues_previous;
	/* For each of the segment's perf events, its index in the merged session. */
	uint8_t sources[SESSION_SOURCE_LIMIT];

	/* The ids in the merged catalog, indexed by the segment's own ids. */
	ARRAY(thread_id) threads;
	ARRAY(stack_id) stacks;
	ARRAY(site_id) sites;
	/*
	 * Stack ids below this one are the same in the merged catalog, as all are in a recording of one segment.
	 * Skipping their look-up saves a cache miss for each sample.
	 */
	stack_id first_moved_stack;
	/*
	 * The placeholders for threads and sites whose definitions were lost. Both are 0 if no definitions were lost.
	 */
	thread_id lost_thread;
	site_id lost_site;
};

struct event_chunk {
	const struct chunk *chunk;
	const struct recorded_segment *segment;
	/* The time of the chunk's earliest event, on the recording's time axis. */
	uint64_t earliest_ns;
	/*
	 * The chunk's position in the order of writing. Among events with equal times, those with a lower `order` come
	 * first.
	 */
	uint32_t order;
	/*
	 * Numbers the unbroken series of chunks from 1: two chunks have the same epoch if no events are missing between
	 * them.
	 */
	uint32_t epoch;
};

/* The wall-clock time at one point of the recording's time axis. It holds from there until the next anchor. */
struct clock_anchor {
	uint64_t time_ns;
	uint64_t unix_ns;
};

struct recording {
	/* `chunks` is sorted by segment, type and sequence number, and `event_chunks` by earliest time. */
	ARRAY(struct input) inputs;
	ARRAY(struct chunk) chunks;
	ARRAY(struct recorded_segment) segments;
	ARRAY(struct event_chunk) event_chunks;
	/* Sorted by time. The first is at the start of the merged session. */
	ARRAY(struct clock_anchor) clock_anchors;
	ARRAY(struct dump_cause) dump_causes;
	struct notices notices;
	struct notices warnings;

	struct catalog *catalog;
	struct session session;
	struct unpacker unpacker;
	struct progress_hook progress;
};

/* Adds a line to `warnings`, after making it printable: it may quote a path or text from an untrusted file. */
PRINTF_LIKE(2) void recording_warn(struct recording *recording, const char *format, ...);
