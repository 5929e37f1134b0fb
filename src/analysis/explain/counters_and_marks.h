/* Chooses the counters and marks that differ between slow and typical instances by more than chance explains. */
#pragma once

#include "analysis/explain/coincidences.h"
#include "analysis/explain/instant_series.h"

/* In each result, the one that hit the most slow instances comes first. The caller frees the array. */
ARRAY(struct counter_difference) counter_differences_find(const struct instant_series_set *set);
ARRAY(struct mark_difference) mark_differences_find(const struct instant_series_set *set);
