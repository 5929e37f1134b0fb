#include "tests/support/figures.h"

static unsigned missed_count;

static int compare(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

double report_figure(const char *what, ARRAY(const double) values, const char *unit)
{
	size_t count = arrlenu(values);
	assert_true(count > 0);
	double *sorted = memcpy(keep(NEW_ARRAY(double, count)), values, count * sizeof(*values));
	qsort(sorted, count, sizeof(*sorted), compare);
	double median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
	printf("  %-58s %10.2f %-5s (%.2f to %.2f)\n", what, median, unit, sorted[0], sorted[count - 1]);
	fflush(stdout);
	return median;
}

double report_ratio(const char *what, ARRAY(const double) values, const double *references)
{
	AUTO_ARRAY(double) ratios = NULL;
	for (size_t i = 0; i < arrlenu(values); i++)
		arrput(ratios, values[i] / references[i]);
	return report_figure(what, ratios, "x");
}

void expect_at_most(const char *goal, double value, double limit)
{
	printf("  %s: %s (%.3g; the goal is at most %.3g)\n", value <= limit ? "met" : "MISSED", goal, value, limit);
	missed_count += !(value <= limit);
}

void assert_goals_met(void)
{
	unsigned missed = missed_count;
	missed_count = 0;
	assert_int_equal(missed, 0);
}
