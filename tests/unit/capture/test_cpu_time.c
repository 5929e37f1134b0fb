/* Tests the decision whether samples agree with the kernel's count of CPU time. */
#include <math.h>

#include "base/clock.h"
#include "capture/cpu_time/comparison.h"
#include "tests/support/testing.h"

static const struct comparison_rules rules = { .interval_ns = NS_PER_MS, .lag_ns = 4 * NS_PER_MS };

static struct cpu_time_figures figures_of(uint64_t sampled_ms, uint64_t counted_ms)
{
	return (struct cpu_time_figures){ .running_thread_count = 1,
		                          .sampled.total_ns = sampled_ms * NS_PER_MS,
		                          .counted.total_ns = counted_ms * NS_PER_MS,
		                          .machine.busy = 1000 };
}

static enum comparison_result compare(struct cpu_time_figures figures)
{
	return compare_cpu_times(&rules, &figures);
}

TEST(a_large_difference_is_found_in_either_direction)
{
	assert_int_equal(compare(figures_of(0, 100)), SAMPLES_TOO_LOW);
	assert_int_equal(compare(figures_of(400, 800)), SAMPLES_TOO_LOW);
	assert_int_equal(compare(figures_of(1600, 800)), SAMPLES_TOO_HIGH);
	assert_int_equal(compare(figures_of(48000, 60000)), SAMPLES_TOO_LOW);
}

TEST(chance_alone_is_never_taken_for_a_difference)
{
	unsigned short seed[3] = { 1, 2, 3 };
	for (int trial = 0; trial < 20000; trial++) {
		/* The samples arrive independently, which is the noisiest that an unbiased sampler can be. */
		uint64_t counted_ms = (uint64_t)(exp(7 * erand48(seed))), sample_count = 0;
		for (double time_ms = 0; (time_ms -= log(1 - erand48(seed))) < (double)counted_ms;)
			sample_count++;
		assert_int_equal(compare(figures_of(sample_count, counted_ms)), SAMPLES_AGREE);
	}
}

TEST(stolen_time_and_interrupts_are_no_difference)
{
	struct cpu_time_figures low = figures_of(7000, 10000), high = figures_of(10000, 7000);
	low.machine.in_interrupts = high.machine.in_interrupts = 300;
	assert_int_equal(compare(low), SAMPLES_TOO_LOW);
	assert_int_equal(compare(high), SAMPLES_AGREE);
	low.machine.stolen = 300;
	assert_int_equal(compare(low), SAMPLES_AGREE);
	struct cpu_time_figures unreported_theft = figures_of(3000, 10000);
	unreported_theft.sampled.skipped_ns = 7000 * NS_PER_MS;
	assert_int_equal(compare(unreported_theft), SAMPLES_AGREE);
}

TEST(wake_ups_explain_a_shortfall_but_not_a_lack_of_samples)
{
	struct cpu_time_figures figures = figures_of(5000, 10000);
	figures.wakeup_count = 1000;
	assert_int_equal(compare(figures), SAMPLES_TOO_LOW);
	figures.wakeup_count = 1000000;
	assert_int_equal(compare(figures), SAMPLES_AGREE);
	figures.sampled.total_ns = 0;
	assert_int_equal(compare(figures), SAMPLES_TOO_LOW);
}

TEST(user_only_samples_are_compared_with_user_time_if_the_ticks_can_be_believed)
{
	struct comparison_rules user_only = rules;
	user_only.is_user_only = true;
	struct cpu_time_figures figures = figures_of(100, 10000);
	figures.counted.ticked_total_ns = 10000 * NS_PER_MS;
	figures.counted.ticked_user_ns = 120 * NS_PER_MS;
	assert_int_equal(compare_cpu_times(&user_only, &figures), SAMPLES_AGREE);
	figures.counted.ticked_user_ns = 9000 * NS_PER_MS;
	assert_int_equal(compare_cpu_times(&user_only, &figures), SAMPLES_TOO_LOW);
	figures.counted.ticked_total_ns = figures.counted.ticked_user_ns = 40000 * NS_PER_MS;
	assert_int_equal(compare_cpu_times(&user_only, &figures), SAMPLES_AGREE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_large_difference_is_found_in_either_direction),
		cmocka_unit_test(chance_alone_is_never_taken_for_a_difference),
		cmocka_unit_test(stolen_time_and_interrupts_are_no_difference),
		cmocka_unit_test(wake_ups_explain_a_shortfall_but_not_a_lack_of_samples),
		cmocka_unit_test(user_only_samples_are_compared_with_user_time_if_the_ticks_can_be_believed),
	};
	return RUN_TESTS(tests);
}
