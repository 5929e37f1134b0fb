/* Tests sampling several perf events in one recording. Hardware events need a PMU, so tests/vm covers them. */
#include "tests/support/profile.h"

static const char *recording(void)
{
	static const char *path;
	if (!path)
		path = record("-e cpu-clock -e page-faults/10 -e cs/1 -- %s", built_path("workloads/faults"));
	return path;
}

TEST(each_event_has_its_own_profile_of_estimated_counts)
{
	const char *faults = folded(recording(), "--profile page-faults");
	assert_between(weight_of(faults, ";main;touch_many"), 28500, 31500);
	assert_between(weight_of(faults, ";main;touch_few"), 9000, 11000);
	assert_between(weight_of(faults, ";main;compute"), 0, 20);
	assert_between(weight_of(folded(recording(), ""), ";main;compute"), 80, 150);
}

TEST(selecting_a_span_excludes_the_page_faults_of_the_warm_up)
{
	assert_contains(folded(recording(), "--profile page-faults"), "warm_up");
	const char *faults = folded(recording(), "--profile page-faults --span measured");
	assert_lacks(faults, "warm_up");
	assert_between(weight_of(faults, ""), 38000, 42000);
}

TEST(report_and_spans_show_every_event)
{
	assert_contains(run_ok("spperf report %s", recording()).out, "page-faults");
	assert_contains(run_ok("spperf spans %s", recording()).out, "page-faults");
}

TEST(the_only_sampled_event_is_the_default_profile)
{
	const char *path = record("-e ' Page-Faults / 10' -- %s", built_path("workloads/faults"));
	assert_between(weight_of(folded(path, ""), ";main;touch_many"), 28500, 31500);
}

TEST(context_switches_are_counted_where_the_thread_slept)
{
	const char *path = record("-e context-switches/1,cpu-clock -- %s", built_path("workloads/waits"));
	assert_between(weight_of(folded(path, "--profile context-switches"), ";nap;"), 40, 80);
}

TEST(the_first_event_on_a_cpu_does_not_count_as_a_whole_period)
{
	const char *path =
		record("-e cpu-migrations/1000000 -- sh -c 'for cpu in 0 1 0 1; do taskset -pc $cpu $$; done; true'");
	assert_int_equal(weight_of(folded(path, ""), ""), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_event_has_its_own_profile_of_estimated_counts),
		cmocka_unit_test(selecting_a_span_excludes_the_page_faults_of_the_warm_up),
		cmocka_unit_test(report_and_spans_show_every_event),
		cmocka_unit_test(the_only_sampled_event_is_the_default_profile),
		cmocka_unit_test(context_switches_are_counted_where_the_thread_slept),
		cmocka_unit_test(the_first_event_on_a_cpu_does_not_count_as_a_whole_period),
	};
	return RUN_TESTS(tests);
}
