/* Tests that a stack continues where a function has called another on a different stack. */
#include "tests/support/profile.h"

/* Matches one frame of the C library, whose internal functions may have no symbols. */
#define LIBC "([^;]+;)"
#define MAIN "^[^;]+;_start;" LIBC "{2}main;"

static const char *record_with_pauses(unsigned pause_ms)
{
	return folded(record("--buffer-size 64M -- %s %u", built_path("workloads/stack_switches"), pause_ms), "");
}

static const char *profile;

static const char *stacks(void)
{
	return profile ?: (profile = record_with_pauses(25));
}

/*
 * Asserts that the samples in the function in_NAME have these callers below main(). If the machine is so slow that the
 * recorder had not learned them in time, the workload is recorded once more with longer pauses.
 */
static void check_learned(const char *name, const char *callers)
{
	static bool has_long_pauses;
	const char *among = text_of(";in_%s[; ]", name), *pattern = text_of(MAIN "%s%s", callers, among);
	if (!has_long_pauses && weight_of(stacks(), pattern) < weight_of(stacks(), among)) {
		profile = record_with_pauses(250);
		has_long_pauses = true;
	}
	assert_share(profile, among, pattern, 0.9);
}

TEST(the_callers_on_the_thread_stack_are_there_from_the_first_sample)
{
	assert_share(stacks(), ";main;call_on;in_second[; ]", MAIN, 1);
	assert_share(stacks(), ";thread_main;call_on;in_second[; ]", "^[^;]+;" LIBC "{2}thread_main;", 1);
	assert_share(stacks(), ";in_second[; ]", "main;call_on;in_second[; ]", 1);
}

TEST(a_deep_calling_stack_is_learned)
{
	check_learned("deep", "(descend;){100}call_on;warm_up_and_run");
}

TEST(a_chain_of_three_stacks_is_learned)
{
	check_learned("third", "call_on;switch_again;call_on;warm_up_and_run");
}

TEST(a_stack_inside_a_frame_of_the_thread_stack_is_learned)
{
	check_learned("array", "use_array_as_stack;call_on;warm_up_and_run");
}

TEST(calls_back_to_the_thread_stack_are_followed_into_stacks_that_were_never_seen)
{
	check_learned("call_back", "run_fibers;call_on;switch_back;call_on");
}

TEST(a_frame_pointer_that_a_coroutine_inherited_gives_it_no_callers)
{
	assert_share(stacks(), ";in_coroutine[; ]", "^[^;]+;\\[truncated\\];enter;run_coroutine;in_coroutine[; ]", 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_callers_on_the_thread_stack_are_there_from_the_first_sample),
		cmocka_unit_test(a_deep_calling_stack_is_learned),
		cmocka_unit_test(a_chain_of_three_stacks_is_learned),
		cmocka_unit_test(a_stack_inside_a_frame_of_the_thread_stack_is_learned),
		cmocka_unit_test(calls_back_to_the_thread_stack_are_followed_into_stacks_that_were_never_seen),
		cmocka_unit_test(a_frame_pointer_that_a_coroutine_inherited_gives_it_no_callers),
	};
	return RUN_TESTS(tests);
}
