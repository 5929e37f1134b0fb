/* Finds where in the call tree the slow instances differ from the typical ones. */
#pragma once

#include "analysis/explain/contrast.h"
#include "base/array.h"

/* An array of the causes whose excess is a notable part of `gap`, and more than sampling noise. In no order. */
ARRAY(struct cause) causes_find(const struct contrast *contrast, double gap);

/* The same, for the spans inside. */
ARRAY(struct child_excess) causes_find_children(const struct contrast *contrast, double gap_ns);
