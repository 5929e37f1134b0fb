/* Tests the random periods on a simulated perf event, which starts a whole new period at each change. */
#include "base/clock.h"
#include "capture/perf/random_period.h"
#include "tests/support/testing.h"

#define NOMINAL_NS NS_PER_MS

static struct period_rule rule_for(enum period_unit unit, uint64_t nominal, unsigned short seed)
{
	return (struct period_rule){ .unit = unit, .nominal = nominal, .spread = 0.2, .random_state = { 1, 2, seed } };
}

struct tally {
	double sample_count;
	double total_ns;
	/* The weight of the samples that fell in the first half of an iteration of the program. */
	double first_half_ns;
};

/* Samples a program that is always busy. The recorder's ticks are a little over 100 ms apart. */
static struct tally simulate(unsigned short seed, uint64_t iteration_ns, uint64_t duration_ns)
{
	struct period_rule rule = rule_for(PERIOD_NANOSECONDS, NOMINAL_NS, seed);
	struct random_period current = random_period_next(&rule, &(struct random_period){ 0 }, 0);
	struct tally tally = { 0 };
	for (uint64_t now_ns = 0, sample_ns = current.period; now_ns < duration_ns;) {
		now_ns += 100 * NS_PER_MS + (uint64_t)nrand48(rule.random_state) % (NS_PER_MS / 5);
		for (; sample_ns < MIN(now_ns, duration_ns); sample_ns += current.period) {
			tally.sample_count++;
			tally.total_ns += (double)current.weight;
			tally.first_half_ns += sample_ns % iteration_ns < iteration_ns / 2 ? (double)current.weight : 0;
		}
		if (random_period_is_due(&rule, &current, now_ns)) {
			current = random_period_next(&rule, &current, now_ns);
			sample_ns = now_ns + current.period;
		}
	}
	return tally;
}

TEST(the_weights_add_up_to_the_time_and_the_rate_is_the_wanted_one)
{
	struct tally tally = simulate(1, NOMINAL_NS, 200 * NS_PER_SECOND);
	assert_between(tally.total_ns / (200.0 * NS_PER_SECOND), 0.9995, 1.0005);
	assert_between(tally.sample_count / 200, 999, 1001);
	for (unsigned short seed = 0; seed < 100; seed++)
		assert_between(simulate(seed, NOMINAL_NS, NS_PER_SECOND).sample_count, 990, 1010);
}

TEST(no_period_of_a_program_falls_into_step)
{
	for (uint64_t numerator = 1; numerator <= 17; numerator++) {
		for (uint64_t denominator = 1; denominator <= 8; denominator++) {
			struct tally tally = simulate((unsigned short)(8 * numerator + denominator),
			                              NOMINAL_NS * numerator / denominator, 10 * NS_PER_SECOND);
			assert_between(tally.first_half_ns / tally.total_ns, 0.47, 0.53);
		}
	}
}

TEST(inherited_timers_add_up_to_the_wanted_rate)
{
	struct period_rule rule = rule_for(PERIOD_NANOSECONDS, NOMINAL_NS, 1);
	for (int draw = 0; draw < 100; draw++) {
		struct random_period periods[INHERITED_PERIOD_LIMIT];
		double rate_hz = 0, weight_per_second = 0;
		for (size_t i = random_periods_for_inheritance(&rule, periods); i-- > 0;) {
			rate_hz += 1e9 / (double)periods[i].period;
			weight_per_second += (double)periods[i].weight / (double)periods[i].period;
		}
		assert_between(rate_hz, 999.99, 1000.01);
		assert_between(weight_per_second, 0.99999, 1.00001);
	}
}

TEST(a_counter_s_period_is_a_nearby_prime_that_does_not_divide_the_nominal_one)
{
	for (uint64_t nominal = 7; nominal < 3000; nominal++) {
		struct period_rule rule = rule_for(PERIOD_SOFTWARE_EVENTS, nominal, (unsigned short)nominal);
		struct random_period drawn = random_period_next(&rule, &(struct random_period){ 0 }, 0);
		assert_between(drawn.period, 0.6 * (double)nominal, 1.7 * (double)nominal);
		assert_int_equal(drawn.weight, drawn.period);
		assert_int_not_equal(nominal % drawn.period, 0);
		for (uint64_t factor = 2; factor < drawn.period; factor++)
			assert_int_not_equal(drawn.period % factor, 0);
	}
}

TEST(extreme_periods_stay_within_what_the_kernel_honours)
{
	for (unsigned short seed = 0; seed < 50; seed++) {
		const struct random_period none = { 0 };
		struct period_rule rule = rule_for(PERIOD_SOFTWARE_EVENTS, 1, seed);
		assert_int_equal(random_period_next(&rule, &none, 0).period, 1);
		assert_false(random_period_is_due(&rule, &none, UINT32_MAX));
		rule = rule_for(PERIOD_NANOSECONDS, 10000, seed);
		assert_true(random_period_next(&rule, &none, 0).period >= 10000);
		rule = rule_for(PERIOD_HARDWARE_EVENTS, INT64_MAX, seed);
		assert_true(random_period_next(&rule, &none, 0).period <= INT64_MAX);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_weights_add_up_to_the_time_and_the_rate_is_the_wanted_one),
		cmocka_unit_test(no_period_of_a_program_falls_into_step),
		cmocka_unit_test(inherited_timers_add_up_to_the_wanted_rate),
		cmocka_unit_test(a_counter_s_period_is_a_nearby_prime_that_does_not_divide_the_nominal_one),
		cmocka_unit_test(extreme_periods_stay_within_what_the_kernel_honours),
	};
	return RUN_TESTS(tests);
}
