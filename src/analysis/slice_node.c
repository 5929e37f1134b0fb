#include "analysis/slice_node.h"

/* The name of the extra leaf frame of a waiting stack, such as "[waiting: lock]". NULL for ACTIVITY_CPU. */
static const char *wait_frame_name(enum activity activity)
{
	static const char *const names[ACTIVITY_END] = {
		[ACTIVITY_LOCK] = "[waiting: lock]",   [ACTIVITY_SLEEP] = "[waiting: sleep]",
		[ACTIVITY_IO] = "[waiting: io]",       [ACTIVITY_RUNQUEUE] = "[waiting: runqueue]",
		[ACTIVITY_OTHER] = "[waiting: other]",
	};
	return names[activity];
}

uint32_t slice_node(struct call_tree *tree, struct catalog *catalog, uint32_t parent, const struct profile_slice *slice)
{
	uint32_t node = call_tree_stack(tree, parent, slice->stack);
	const char *wait = wait_frame_name(slice->activity);
	return wait ? call_tree_child(tree, node, catalog_add_string(catalog, wait)) : node;
}
