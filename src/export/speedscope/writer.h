/*
 * The state that all profiles of one speedscope file share while they are written: the JSON stream, the time axis, and
 * the table of frames. Profiles refer to a frame by its index in that table.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "export/speedscope/tracks.h"

/*
 * Stacks are truncated to this depth, because speedscope recurses over a stack's frames and would overflow the
 * JavaScript stack. This many frames still fit on top of the most deeply nested spans.
 */
#define SPEEDSCOPE_DEPTH_LIMIT 2048

struct speedscope_frame;

struct speedscope_writer {
	struct json *json;
	const struct speedscope_tracks *tracks;
	/* The exported time range. Its start is 0 on the file's time axis. */
	struct window window;
	/* A frame's position in this map is its index in the file. */
	MAP(struct speedscope_frame) frames;
	/* A cache, indexed by call tree node: the index of the node's frame plus 1, or 0 if not looked up yet. */
	uint32_t *node_frames;
	/* Scratch space for path_below(). */
	ARRAY(uint32_t) path;
	bool truncated_a_stack;
};

void speedscope_writer_init(struct speedscope_writer *writer, struct json *json,
                            const struct speedscope_tracks *tracks);
void speedscope_writer_deinit(struct speedscope_writer *writer);

/* Return the index of the frame for a call tree node, a span, or a plain name. A new frame is added to the table. */
uint32_t speedscope_node_frame(struct speedscope_writer *writer, uint32_t node);
uint32_t speedscope_edge_frame(struct speedscope_writer *writer, const struct span_edge *edge);
uint32_t speedscope_named_frame(struct speedscope_writer *writer, const char *name);

/* Returns `node`, or if that is too deep, its ancestor at SPEEDSCOPE_DEPTH_LIMIT. Sets `truncated_a_stack` then. */
uint32_t speedscope_limit_depth(struct speedscope_writer *writer, uint32_t node);

/* Converts a time of the query to the file's time axis. */
uint64_t speedscope_time(const struct speedscope_writer *writer, uint64_t time_ns);

/* Writes the table of frames. Call this after all profiles are written, because they add to the table. */
void speedscope_write_frames(struct speedscope_writer *writer);
