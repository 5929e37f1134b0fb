/* Draws two profiles as one differential flame graph, in which red code grew and blue code shrank. */
#pragma once

#include <stdio.h>

#include "query/query.h"

/*
 * The weights of `old` are first multiplied by `old_scale`. A box is as wide as the sum of its old and new weights, so
 * that both removed code and new code are visible. Notices are added to `new`.
 */
struct error *svg_write_diff(FILE *out, struct query *old, struct query *new, double old_scale);
