/* Tests `diff --fail-above` on real recordings of a program that has no spans. */
#include "tests/support/profile.h"

/* The shell's time is all in the same few functions, so their shares do not depend on the count. */
static const char *record_counting(const char *options, unsigned count)
{
	require_root();
	return record("%s -- sh -c 'exec sh -c \"i=0; while [ \\$i -lt %u ]; do i=\\$((i + 1)); done\"'", options,
	              count);
}

TEST(a_command_that_does_more_of_the_same_work_fails)
{
	const char *old = record_counting("", 100000), *new = record_counting("", 400000);
	struct outcome outcome = run("spperf diff %s %s --fail-above 10 --json", old, new);
	assert_int_equal(outcome.status, 1);
	assert_string_equal(json_text_at(json_parse(outcome.out), "per"), "run");
	assert_contains(outcome.err, "the profile: total grew");
	run_ok("spperf diff %s %s --fail-above 10", old, old);
}

TEST(a_command_that_was_stopped_early_cannot_be_judged)
{
	const char *path = record_counting("-d 50ms", 400000);
	struct outcome outcome = run("spperf diff %s %s --fail-above 10", path, path);
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "do not cover a command from start to exit");
}

TEST(an_early_stop_is_seen_behind_a_wrapper_and_without_bpf)
{
	require_root();
	const char *wrappers[] = { "", built_path("workloads/without_bpf") };
	for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
		const char *path = fresh_recording_path();
		/* The shell is hardly ever sampled at this rate, so the exec of `env` is its only trace. */
		run_ok("%s spperf record -F 1 -d 100ms -o %s -- env sh -c 'sleep 0.6; true'", wrappers[i], path);
		assert_contains(run("spperf diff %s %s --fail-above 10", path, path).err,
		                "do not cover a command from start to exit");
	}
}

TEST(a_flight_dump_is_no_whole_run)
{
	const char *path = record_counting("--flight 200ms", 50000);
	assert_contains(run("spperf diff %s %s --fail-above 10", path, path).err,
	                "do not cover a command from start to exit");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_command_that_does_more_of_the_same_work_fails),
		cmocka_unit_test(a_command_that_was_stopped_early_cannot_be_judged),
		cmocka_unit_test(an_early_stop_is_seen_behind_a_wrapper_and_without_bpf),
		cmocka_unit_test(a_flight_dump_is_no_whole_run),
	};
	return RUN_TESTS(tests);
}
