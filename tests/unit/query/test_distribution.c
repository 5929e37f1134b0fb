#include "query/distribution.h"
#include "tests/support/testing.h"

TEST(percentiles_are_exact_while_the_budget_lasts)
{
	struct distribution distribution = { 0 };
	size_t budget = 10000;
	assert_int_equal(distribution_percentile(&distribution, 50), 0);
	for (uint64_t i = 1; i <= 10000; i++)
		distribution_add(&distribution, 1000003 * (i * 37 % 10001), &budget);
	assert_true(distribution_is_exact(&distribution));
	assert_int_equal(distribution_percentile(&distribution, 50), UINT64_C(1000003) * 5000);
	assert_int_equal(distribution_percentile(&distribution, 99), UINT64_C(1000003) * 9900);
	assert_int_equal(distribution_percentile(&distribution, 100), UINT64_C(1000003) * 10000);
	distribution_deinit(&distribution);
}

TEST(past_the_budget_percentiles_are_within_the_stated_error_at_any_size)
{
	struct distribution exact = { 0 }, bounded = { 0 };
	size_t plenty = SIZE_MAX, little = 2000;
	unsigned seed = 1;
	for (int i = 0; i < 20000; i++) {
		uint64_t value = (uint64_t)rand_r(&seed) << 33 >> rand_r(&seed) % 64;
		distribution_add(&exact, value, &plenty);
		distribution_add(&bounded, value, &little);
	}
	assert_false(distribution_is_exact(&bounded));
	assert_null(bounded.values);
	for (int percent = 0; percent <= 100; percent++) {
		double truth = (double)distribution_percentile(&exact, percent);
		assert_between((double)distribution_percentile(&bounded, percent), truth * (1 - DISTRIBUTION_ERROR),
		               truth * (1 + DISTRIBUTION_ERROR));
	}
	distribution_deinit(&exact);
	distribution_deinit(&bounded);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_exact_while_the_budget_lasts),
		cmocka_unit_test(past_the_budget_percentiles_are_within_the_stated_error_at_any_size),
	};
	return RUN_TESTS(tests);
}
