/*
 * The third step of explain (see explain.h): finds where in a contrast the slow instances differ from the typical ones.
 * An excess is reported only if it is a notable share of the slowdown, and larger than sampling noise.
 */
#pragma once

#include "analysis/explain/contrast.h"
#include "analysis/explain/explanation.h"
#include "base/array.h"

/*
 * Returns the causes, in no particular order. No weight belongs to two of them. `slowdown` is the total excess that is
 * to be explained, in the contrast's measure. The caller frees the array, and calls cause_deinit() on each cause.
 */
ARRAY(struct cause) causes_find(const struct contrast *contrast, double slowdown);

/*
 * Returns the spans inside the instances whose self time has such an excess, in no particular order. The caller frees
 * the array.
 */
ARRAY(struct span_excess) causes_find_child_spans(const struct contrast *contrast, double slowdown_ns);
