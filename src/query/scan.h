/* One pass over a recording's events, for a selection that has been resolved to ids and times. */
#pragma once

#include "query/scan_plan.h"
#include "query/visitor.h"

struct scan_totals scan_run(const struct scan_plan *plan, const struct visitor *visitor);
