/* The speedscope file while it is written: its table of frames, and the two types of profile. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "export/speedscope/tracks.h"

/* speedscope recurses over a stack, and runs out of its own. This many frames fit on top of the deepest spans. */
#define SHEET_DEPTH_LIMIT 2048

struct sheet_frame;

struct sheet {
	struct json *json;
	const struct tracks *tracks;
	/* Its start is 0 on the time axis. */
	struct window window;
	/* A map. A frame's index in it is its index in the file. */
	MAP(struct sheet_frame) frames;
	/* By node: its frame plus 1, or 0 until that is known. */
	uint32_t *node_frames;
	ARRAY(uint32_t) path;
	bool cut_a_stack;
};

void sheet_init(struct sheet *sheet, struct json *json, const struct tracks *tracks);
void sheet_deinit(struct sheet *sheet);

uint32_t sheet_node_frame(struct sheet *sheet, uint32_t node);
uint32_t sheet_edge_frame(struct sheet *sheet, const struct edge *edge);
uint32_t sheet_named_frame(struct sheet *sheet, const char *name);

/* The node itself, or its ancestor at the depth limit. */
uint32_t sheet_shallow_node(struct sheet *sheet, uint32_t node);

/* A time on the axis. */
uint64_t sheet_time(const struct sheet *sheet, uint64_t time_ns);

/* Once all profiles are written. */
void sheet_write_frames(struct sheet *sheet);

/* Each writes one profile. Calls lighter than `least_total` are merged. Without a timeline, only spans are drawn. */
void write_merged_profile(struct sheet *sheet, const char *name, uint64_t least_total);
void write_sampled_profile(struct sheet *sheet, const char *name, const struct strip *strip);
void write_evented_profile(struct sheet *sheet, const char *name, const struct edges *edges,
                           const struct strip *timeline);
