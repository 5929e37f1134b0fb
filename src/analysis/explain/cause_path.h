/* Chooses which functions of a cause's stack the reports show. */
#pragma once

#include "analysis/explain/contrast.h"

/* The cause covers the subtree of `top`, and nearly all of its excess is in `node`, which is at or below `top`. */
struct call_path cause_path_of(const struct contrast *contrast, const struct subtree_weights *weights, uint32_t top,
                               uint32_t node);
