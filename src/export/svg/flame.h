/* Draws a call tree as an SVG flame graph. The image works without scripts, and its script adds search and zoom. */
#pragma once

#include <stdio.h>

#include "analysis/call_tree.h"
#include "base/array.h"

struct diff_tree;

struct flame_colour {
	uint8_t red;
	uint8_t green;
	uint8_t blue;
	/* If it is set, the box has that language's colour instead. */
	enum language language;
};

/* Native code is orange, the kernel green, and waits are blue. Any number, such as a hash, picks a shade. */
struct flame_colour flame_native_colour(size_t shade);
struct flame_colour flame_kernel_colour(size_t shade);
struct flame_colour flame_wait_colour(size_t shade);

/* One rectangle of the graph. It shows one node, or several siblings that are too narrow to draw separately. */
struct flame_box {
	const char *name;
	uint64_t total;
	/* The box's first node. If `has_siblings` is set, the box also holds all of that node's later siblings. */
	uint32_t node;
	bool has_siblings;
};

/* What to draw, and how. */
struct flame {
	const struct catalog *catalog;
	/* call_tree_finish() must have been called on the tree. */
	const struct call_tree *tree;
	/* For a differential flame graph: the weights behind `tree`, for the two callbacks to use. Otherwise NULL. */
	const struct diff_tree *diff;
	const char *title;
	const char *caption;
	/* Lines to show in red below the caption. */
	ARRAY(char *const) warnings;
	/* Draw every node, however many there are. */
	bool full;
	/* The set of languages that `colour` may return, which the legend lists. */
	unsigned languages;
	enum measure measure;
	struct flame_colour (*colour)(const struct flame *flame, const struct flame_box *box);
	/* Returns the text of the box's tooltip as a new string. */
	char *(*describe)(const struct flame *flame, const struct flame_box *box);
};

/* Writes a complete SVG document. If narrow boxes had to be merged, adds a notice to `query`. */
void flame_draw(const struct flame *flame, struct query *query, FILE *out);
