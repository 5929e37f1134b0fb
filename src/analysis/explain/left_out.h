/*
 * The notices of explain about which instances it compares, about those that it knows only in part, and about slow time
 * that it does not compare.
 */
#pragma once

#include "analysis/explain/contrast.h"
#include "base/notices.h"

/* `query` is the one that `contrast` was collected from. */
void notice_left_out(const struct query *query, const struct outliers *outliers, const struct contrast *contrast,
                     struct notices *notices);
