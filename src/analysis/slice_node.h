/* Adds slices to a call tree in the form in which flame graphs and timelines draw them. */
#pragma once

#include "analysis/call_tree.h"

/*
 * Finds or adds the slice's stack below `parent`, and returns the node of its leaf. The stack of a wait gets an extra
 * leaf frame that names the kind of wait, such as "[waiting: lock]".
 */
uint32_t slice_node(struct call_tree *tree, struct catalog *catalog, uint32_t parent,
                    const struct profile_slice *slice);
