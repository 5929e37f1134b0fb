/*
 * A scan reads all events of a recording once. It turns the samples, waits and allocations that a plan selects into
 * slices, and delivers them to a visitor together with the selected spans, marks and counters.
 */
#pragma once

#include "query/scan_plan.h"
#include "query/visitor.h"

struct scan_totals scan_run(const struct scan_plan *plan, const struct visitor *visitor);
