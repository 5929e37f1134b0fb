/* Helps benchmarks to print the medians of repeated measurements, and to check figures against their goals. */
#pragma once

#include "base/array.h"
#include "tests/support/testing.h"

/* Prints the median and the range of `values`, and returns the median. */
double report_figure(const char *what, ARRAY(const double) values, const char *unit);

/* Like report_figure(), for the ratios values[i] / references[i] of measurements that were taken in pairs. */
double report_ratio(const char *what, ARRAY(const double) values, const double *references);

/*
 * Prints whether `value` meets a goal, and counts a miss without failing, so that the later figures are still printed.
 */
void expect_at_most(const char *goal, double value, double limit);
/* Fails the test if a goal was missed since the last call. A benchmark calls this at its end. */
void assert_goals_met(void);
