/*
 * Finds the source line of a cause in Python, Java or JavaScript. The call tree merges the lines of a function, but in
 * these languages the line is often all that tells what the function did, since operators and built-in functions have
 * no frames.
 */
#pragma once

#include "analysis/explain/contrast.h"

/*
 * Sets the line of the path's own function to the one that has most of the activity's excess in the subtree of `node`,
 * if there is such a line.
 */
void cause_line_find(const struct contrast *contrast, enum activity activity, uint32_t node, struct call_path *path);
