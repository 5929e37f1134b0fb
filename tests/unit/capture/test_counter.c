#include "capture/perf/counter.h"
#include "tests/support/testing.h"

/* A simulated CPU that runs one thread. `sample` holds its counter's readings at the latest sample. */
struct cpu {
	struct counter counter;
	struct sample_details sample;
};

/* Runs for one period and takes a sample. `counted_share` is the share of the time in which the event was counting. */
static struct counter_weight run_for(struct cpu *cpu, uint64_t cycles, double cycles_per_ns, double counted_share)
{
	uint64_t elapsed_ns = (uint64_t)((double)cycles / cycles_per_ns);
	cpu->sample.period = cycles;
	cpu->sample.count += cycles;
	cpu->sample.running_ns += elapsed_ns;
	cpu->sample.enabled_ns += (uint64_t)((double)elapsed_ns / counted_share);
	return counter_weigh(&cpu->counter, 7, &cpu->sample);
}

/* Returns a CPU that has run for long enough that its measured rate has replaced the initial estimate. */
static struct cpu warmed_up_cpu(double cycles_per_ns)
{
	struct cpu cpu = { 0 };
	counter_init(&cpu.counter, 3);
	for (int i = 0; i < 200; i++)
		run_for(&cpu, (uint64_t)(1e6 * cycles_per_ns), cycles_per_ns, 1);
	return cpu;
}

TEST(a_samples_duration_is_its_period_divided_by_the_measured_rate)
{
	struct cpu slow = warmed_up_cpu(1.5), fast = warmed_up_cpu(5);
	assert_between(run_for(&slow, 3000000, 1.5, 1).duration_ns, 1.99e6, 2.01e6);
	assert_between(run_for(&slow, 1500, 1.5, 1).duration_ns, 995, 1005);
	assert_between(run_for(&fast, 3000000, 5, 1).duration_ns, 0.595e6, 0.605e6);
}

TEST(idle_time_between_two_samples_is_not_charged)
{
	struct cpu cpu = warmed_up_cpu(2);
	cpu.sample.switches++;
	cpu.sample.running_ns += 500000000;
	cpu.sample.enabled_ns += 500000000;
	assert_between(run_for(&cpu, 2000000, 2, 1).duration_ns, 0.99e6, 1.01e6);
}

TEST(the_rate_follows_a_change_of_clock_speed)
{
	struct cpu cpu = warmed_up_cpu(4);
	for (int i = 0; i < 150; i++)
		run_for(&cpu, 2000000, 2, 1);
	assert_between(run_for(&cpu, 2000000, 2, 1).duration_ns, 0.99e6, 1.01e6);
}

TEST(a_multiplexed_counter_is_scaled_up_and_flagged)
{
	struct cpu cpu = { 0 };
	counter_init(&cpu.counter, 1);
	struct counter_weight weight = run_for(&cpu, 1000000, 1, 0.25);
	assert_true(weight.was_scaled);
	assert_int_equal(weight.count, 4000000);
	cpu = warmed_up_cpu(1);
	assert_false(run_for(&cpu, 1000000, 1, 1).was_scaled);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_samples_duration_is_its_period_divided_by_the_measured_rate),
		cmocka_unit_test(idle_time_between_two_samples_is_not_charged),
		cmocka_unit_test(the_rate_follows_a_change_of_clock_speed),
		cmocka_unit_test(a_multiplexed_counter_is_scaled_up_and_flagged),
	};
	return RUN_TESTS(tests);
}
