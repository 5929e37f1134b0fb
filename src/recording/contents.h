/* An open recording, as the parts of the reader share it. */
#pragma once

#include "base/array.h"
#include "base/notices.h"
#include "model/catalog.h"
#include "recording/input.h"

/* In `sources`: the merged session has no room for it. */
#define SOURCE_DROPPED UINT8_MAX

struct recorded_segment {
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
	const struct recorded_segment *segment;
	/* On the merged axis. */
	uint64_t earliest_ns;
	/* Among events of equal time, those of the lower order came first. */
	uint32_t order;
	/* Equal for chunks between which nothing is missing. Never 0. */
	uint32_t epoch;
};

struct recording {
	/* Arrays. Chunks are sorted by segment, type and sequence, and event chunks by their earliest time. */
	ARRAY(struct input) inputs;
	ARRAY(struct chunk) chunks;
	ARRAY(struct recorded_segment) segments;
	ARRAY(struct event_chunk) event_chunks;
	struct notices notices;
	struct notices warnings;

	struct catalog *catalog;
	struct session session;
	struct unpacker unpacker;
	struct progress_hook progress;
};

/* Adds a line to `warnings`, after making it printable: it may quote a path or text from an untrusted file. */
PRINTF_LIKE(2) void recording_warn(struct recording *recording, const char *format, ...);
