/* For benchmarks: repeated measurements, their medians and their targets. */
#pragma once

#include "base/array.h"
#include "tests/support/testing.h"

/* Prints the median of an array of values, with their range, and returns it. */
double report_figure(const char *what, ARRAY(const double) values, const char *unit);

/* The same for the ratios of values that were measured side by side. */
double report_ratio(const char *what, ARRAY(const double) values, const double *references);

/* Prints whether a target holds. A test calls assert_targets_held() at its end, so that all figures are printed. */
void expect_at_most(const char *target, double value, double limit);
void assert_targets_held(void);
