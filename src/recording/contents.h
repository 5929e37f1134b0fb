/* An open recording, as the parts of the reader share it. */
#pragma once

#include "base/array.h"
#include "recording/input.h"
#include "recording/reader.h"

/* In `sources`: the merged session has no room for it. */
#define SOURCE_DROPPED UINT8_MAX

struct segment {
	struct segment_summary summary;
	/* Its part of the recording's chunks. */
	const struct chunk *chunks;
	size_t chunk_count;

	/* From segments_place(). Times are moved by `shift_ns`, modulo 2^64. */
	uint64_t shift_ns;
	uint64_t start_time_offset;
	bool continues_previous;
	uint8_t sources[SESSION_SOURCE_LIMIT];

	/* Arrays from its ids to the merged catalog's. */
	ARRAY(thread_id) threads;
	ARRAY(stack_id) stacks;
	ARRAY(site_id) sites;
	/* Stacks below this keep their ids, as all do in a lone segment, which spares each sample a cache miss. */
	stack_id first_moved_stack;
	/* If definitions are missing: what stands for a thread or a site that they held. */
	thread_id lost_thread;
	site_id lost_site;
};

struct event_chunk {
	const struct chunk *chunk;
	const struct segment *segment;
	/* On the merged axis. */
	uint64_t earliest_ns;
	/* Among events of equal time, those of the lower order came first. */
	uint32_t order;
	/* Equal for chunks between which nothing is missing. Never 0. */
	uint32_t stretch;
};

struct recording {
	/* Arrays. Chunks are sorted by segment, type and sequence, and event chunks by their earliest time. */
	ARRAY(struct input) inputs;
	ARRAY(struct chunk) chunks;
	ARRAY(struct segment) segments;
	ARRAY(struct event_chunk) event_chunks;
	ARRAY(char *) notices;
	ARRAY(char *) warnings;

	struct catalog *catalog;
	struct session session;
	struct unpacker unpacker;
	struct progress_hook progress;
};

/* Each adds a line, unless it is there already. */
PRINTF_LIKE(2) void recording_warn(struct recording *recording, const char *format, ...);
PRINTF_LIKE(2) void recording_note(struct recording *recording, const char *format, ...);

/* Sorts the segments, puts them on one time axis, and merges their sessions. There must be at least one. */
struct error *segments_place(struct recording *recording);
