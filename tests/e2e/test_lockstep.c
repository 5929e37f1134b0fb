/* Tests that the samples do not fall into step with a program whose period equals the sampling period. */
#include "tests/support/profile.h"

#define PERIODIC built_path("workloads/periodic")
#define TIMER_LOOP "timer 500 50 1000"

/* `wrapper` is the command that runs spperf, if any. */
static void check_timer_loop(const char *wrapper, const char *event, const char *mode)
{
	require_root();
	const char *path = fresh_recording_path();
	struct outcome outcome =
		run_ok("%s spperf record -F 2000 -e %s -o %s -- %s %s", wrapper, event, path, PERIODIC, mode);
	const char *stacks = folded(path, "");
	double first = weight_of(stacks, ";first_phase"), second = weight_of(stacks, ";second_phase");
	assert_between(first / (first + second), 0.3, 0.7);
	double interval_count = strtod(outcome.out, NULL) / 500;
	assert_between(weight_of(stacks, "") / interval_count, 0.7, 1.3);
}

static void check_fault_loop(const char *wrapper)
{
	require_root();
	const char *path = fresh_recording_path();
	run_ok("%s spperf record -e page-faults/20 -o %s -- %s faults 20", wrapper, path, PERIODIC);
	const char *stacks = folded(path, "");
	assert_between(weight_of(stacks, ";first_phase"), 19000, 21000);
	assert_between(weight_of(stacks, ";second_phase"), 19000, 21000);
}

TEST(equal_phases_get_equal_time_from_the_timer)
{
	check_timer_loop("", "cpu-clock", TIMER_LOOP);
}

TEST(equal_phases_get_equal_time_from_cycles)
{
	check_timer_loop(text_of("env PRETEND_PMU=working LD_PRELOAD=%s", built_path("workloads/pretend.so")),
	                 "cycles/500000", TIMER_LOOP);
}

TEST(equal_phases_get_equal_time_without_bpf)
{
	/* A thread's own clock pauses while it sleeps, so only a thread that stays busy can fall into step. */
	check_timer_loop(built_path("workloads/without_bpf"), "cpu-clock", "busy 500 1000");
}

TEST(equal_phases_get_equal_counts_of_a_software_event)
{
	check_fault_loop("");
	check_fault_loop(built_path("workloads/without_bpf"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_phases_get_equal_time_from_the_timer),
		cmocka_unit_test(equal_phases_get_equal_time_from_cycles),
		cmocka_unit_test(equal_phases_get_equal_time_without_bpf),
		cmocka_unit_test(equal_phases_get_equal_counts_of_a_software_event),
	};
	return RUN_TESTS(tests);
}
