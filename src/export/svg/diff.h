/* Draws two profiles as one differential flame graph, in which red code grew and blue code shrank. */
#pragma once

#include <stdio.h>

#include "analysis/diff/diff_tree.h"

/*
 * A box is as wide as the sum of its old and new weights, so that both removed code and new code are visible. `new` is
 * the query of the new recording, and notices are added to it.
 */
void svg_write_diff(FILE *out, const struct diff_tree *diff, struct query *new);
