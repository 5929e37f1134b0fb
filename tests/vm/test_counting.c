/*
 * Tests the weights of samples of hardware events. This guest's clock is driven by its instruction count: each
 * instruction takes two nanoseconds and two cycles. The figures therefore do not depend on the host's load.
 */
#include "tests/support/profile.h"

enum {
	CPU_TIME_MS = 2000
};

static const char *recording(void)
{
	static const char *path;
	/*
	 * The kernel's first estimate of the sampling period can be twenty times too long, so another workload runs
	 * first while the period settles.
	 */
	if (!path)
		path = record("-F 199 -e cycles -e instructions -- sh -c '%s 200 callback; %s %d'",
		              built_path("workloads/stacks"), built_path("workloads/split"), CPU_TIME_MS);
	return path;
}

static double heavy_percent(const char *stacks)
{
	double heavy = weight_of(stacks, "^split;_start;.*;main;heavy");
	return 100 * heavy / (heavy + weight_of(stacks, "^split;_start;.*;main;light"));
}

TEST(cycles_give_the_heavy_function_three_quarters_of_the_weight)
{
	assert_between(heavy_percent(folded(recording(), "")), 72, 78);
}

TEST(cycles_convert_to_the_cpu_time_that_was_spent)
{
	double time_ms = weight_of(folded(recording(), ""), "^split;") * 1000 / 199;
	/* The workload finishes its current round, so it may run for longer than CPU_TIME_MS. */
	assert_between(time_ms, 0.9 * CPU_TIME_MS, 1.2 * CPU_TIME_MS);
}

TEST(instructions_have_a_profile_of_their_own)
{
	const char *stacks = folded(recording(), "--profile instructions");
	assert_between(heavy_percent(stacks), 72, 78);
	assert_between(2 * weight_of(stacks, "^split;") / 1e6, 0.9 * CPU_TIME_MS, 1.2 * CPU_TIME_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cycles_give_the_heavy_function_three_quarters_of_the_weight),
		cmocka_unit_test(cycles_convert_to_the_cpu_time_that_was_spent),
		cmocka_unit_test(instructions_have_a_profile_of_their_own),
	};
	return RUN_TESTS(tests);
}
