/* The spans of one thread or lane, as the edges to draw. Those that are too short are merged into blocks. */
#pragma once

#include "base/array.h"
#include "query/span.h"

enum edge_style {
	EDGE_SPAN,
	EDGE_UNFINISHED_SPAN,
	/* From the first to the last of several short spans. Its name is theirs, or 0 if they differ. */
	EDGE_BLOCK,
};

/* Edges are balanced and nested, and the two of a span differ only in `time_ns` and `opens`. */
struct edge {
	uint64_t time_ns;
	site_id site;
	string_id name;
	uint16_t depth;
	uint8_t style;
	bool opens;
};

struct edges {
	/* Arrays. `open` holds the indexes of the edges that are not closed yet. */
	ARRAY(struct edge) all;
	ARRAY(size_t) open;
	/* What drawing them takes, in events of a shallow profile. */
	uint64_t cost;
};

/* With this resolution, shorter spans are merged with neighbours that are nearer than it. 0 keeps all. */
void edges_begin(struct edges *edges, const struct span *span);
void edges_end(struct edges *edges, const struct span *span, uint64_t resolution_ns);

/* Makes what is there as it would be had it come at this resolution. */
void edges_coarsen(struct edges *edges, uint64_t resolution_ns);

void edges_deinit(struct edges *edges);
