/* Finds the instances of a span that --pick chooses, and the times when they ran. Each function scans the recording. */
#pragma once

#include "base/array.h"
#include "query/scan_plan.h"

/*
 * Returns the bit set for `plan->picked`, which the caller frees. Returns NULL if there is no instance to pick. Only
 * the picks of slow instances consider those whose length is a lower bound.
 */
ARRAY(uint64_t) pick_instances(const struct scan_plan *plan, enum pick pick);

/*
 * Returns the times during which any selected instance was open, sorted and without overlaps. The caller frees the
 * array.
 */
ARRAY(struct window) pick_windows(const struct scan_plan *plan);
