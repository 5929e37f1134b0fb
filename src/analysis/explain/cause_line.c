#include "analysis/explain/cause_line.h"

#include <math.h>

/* A line is named only if it has more than this share of the excess of all lines. */
#define MAIN_LINE_SHARE 0.5

struct line_excess {
	uint32_t key;
	double excess;
};

static bool is_in_subtree(const struct call_tree *tree, uint32_t node, uint32_t top)
{
	while (node > top)
		node = call_tree_node(tree, node)->parent;
	return node == top;
}

void cause_line_find(const struct contrast *contrast, enum activity activity, uint32_t node, struct call_path *path)
{
	if (!path->own.file)
		return;
	MAP(struct line_excess) lines = NULL;
	FOR_EACH(stack, contrast->stacks) {
		if (stack->key.activity != activity || !is_in_subtree(contrast->tree, stack->node, node))
			continue;
		uint32_t line = call_path_own_line(path, contrast->catalog, stack->key.stack);
		map_find_or_add(lines, line)->excess += contrast_excess(contrast, &stack->sums);
	}
	double total = 0;
	FOR_EACH(line, lines)
		total += fmax(line->excess, 0);
	FOR_EACH(line, lines) {
		if (line->excess > MAIN_LINE_SHARE * total)
			path->own.line = line->key;
	}
	map_free(lines);
}
