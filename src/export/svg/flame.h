/* Draws a call tree as a flame graph in SVG. It is complete as a picture; its script adds search and zoom. */
#pragma once

#include <stdio.h>

#include "analysis/call_tree.h"
#include "base/array.h"

struct flame_colour {
	uint8_t red;
	uint8_t green;
	uint8_t blue;
};

/* What the picture says of one node, or of several that are too narrow to draw apart. */
struct flame_box {
	const char *name;
	uint64_t total;
	/* The sum of the flame's `extras`. */
	uint64_t extra;
};

struct flame {
	const struct catalog *catalog;
	/* Finished. */
	const struct call_tree *tree;
	/* NULL, or a second total for each node. */
	const uint64_t *extras;
	const char *title;
	const char *caption;
	/* An array of lines. */
	ARRAY(char *const) warnings;
	bool full;
	enum measure measure;
	struct flame_colour (*colour)(const struct flame *flame, const struct flame_box *box);
	/* A new string, for the tooltip. */
	char *(*describe)(const struct flame *flame, const struct flame_box *box);
};

/* Says in the query's notices what it merged. */
void flame_draw(const struct flame *flame, struct query *query, FILE *out);
