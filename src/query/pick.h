/* Which instances of a span --pick means, and when they ran. */
#pragma once

#include "base/array.h"
#include "query/scan_plan.h"

/* An array for `plan.picked`, or NULL if none of the plan's spans lies in the selection from begin to end. */
ARRAY(uint64_t) pick_instances(const struct scan_plan *plan, enum pick pick);

/* The times during which any of the plan's spans was open: an array, in order and apart. */
ARRAY(struct window) pick_windows(const struct scan_plan *plan);
