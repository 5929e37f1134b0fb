/* Which instances of a span --pick means, and when they ran. */
#pragma once

#include "base/array.h"
#include "query/pass.h"

/* Whether a pick means one instance. */
bool pick_is_single(enum pick pick);

/* An array for `plan.picked`, or NULL if none of the plan's spans lies in the selection from begin to end. */
ARRAY(uint64_t) pick_instances(const struct plan *plan, enum pick pick);

/* The times during which any of the plan's spans was open: an array, in order and apart. */
ARRAY(struct window) pick_windows(const struct plan *plan);
