/* Two profiles as one flame graph, coloured by change: red grew, and blue shrank. */
#pragma once

#include <stdio.h>

#include "query/query.h"

/*
 * The old weights are multiplied by `old_scale` first. A box is as wide as its old and new weight together, so that
 * code which is gone shows as well as code which is new. Notices go to `new`.
 */
struct error *svg_write_diff(FILE *out, struct query *old, struct query *new, double old_scale);
