/* Tests that --span-func ends a call that is left without a return, before the code that follows it runs. */
#include "tests/support/probed.h"

#define FUNCTIONS "--span-func leave --span-func last"

static const char *jumps(void)
{
	return build_probed("jumps", "c++", "../left_calls/jumps.cpp", "");
}

/* Asserts that the one span of leave() has its real end, and none of the samples in afterwards(). */
static void check_ends_at_once(const char *path)
{
	assert_string_equal(transcribe(path).text, "leave{ } last{ }");
	assert_int_equal(json_integer_at(span_row(path, "leave"), "incomplete"), 0);
	assert_true(weight_of(folded(path, ""), ";afterwards") > 0);
	assert_lacks(run("spperf export %s -f folded -o - --span leave", path).out, ";afterwards");
}

TEST(a_jump_or_an_exception_within_a_coroutine_ends_the_call)
{
	check_ends_at_once(record(FUNCTIONS " -- %s coroutine_jump", jumps()));
	check_ends_at_once(record(FUNCTIONS " -- %s coroutine_exception", jumps()));
}

TEST(a_jump_out_of_a_signal_stack_ends_the_call)
{
	check_ends_at_once(record(FUNCTIONS " -- %s signal_stack", jumps()));
}

TEST(a_panic_that_rust_catches_ends_the_call)
{
	require_program("rustc");
	const char *program = scratch_path("rust");
	run_ok("rustc -O -o %s tests/workloads/left_calls/panics.rs", program);
	check_ends_at_once(record(FUNCTIONS " -- %s", program));
}

TEST(a_call_that_an_unseen_jump_leaves_is_abandoned_without_the_time_after_it)
{
	const char *path = record(FUNCTIONS " -- %s builtin", jumps());
	assert_int_equal(json_integer_at(span_row(path, "leave"), "incomplete"), 1);
	assert_true(weight_of(folded(path, ""), ";afterwards") > 0);
	assert_lacks(run("spperf export %s -f folded -o - --span leave", path).out, ";afterwards");
}

TEST(a_call_that_an_unseen_jump_leaves_is_no_hang_if_no_probe_follows)
{
	const char *path = record("--off-cpu " FUNCTIONS " -- %s builtin_then_sleep", jumps());
	assert_int_equal(json_integer_at(span_row(path, "leave"), "incomplete"), 1);
	assert_int_equal(json_integer_at(span_row(path, "leave"), "at_least_count"), 0);
	assert_contains(folded(path, "--profile wall"), ";sleep_us");
	assert_lacks(run("spperf export %s -f folded -o - --profile wall --span leave", path).out, ";sleep_us");
}

/* Removes the ids of async spans from a transcript. */
static const char *without_ids(const char *text)
{
	char *result = keep(copy_string(text)), *end = result;
	for (; *text; text += *text == '#' ? strcspn(text, "{ ") : 1)
		if (*text != '#')
			*end++ = *text;
	*end = '\0';
	return result;
}

TEST(go_calls_end_at_a_recovered_panic_and_at_goexit)
{
	require_program("go");
	const char *program = scratch_path("go");
	run_ok("go build -ldflags='-s -w' -o %s tests/workloads/left_calls/panics.go", program);
	const char *path = record("--span-func main.descend --span-func main.guard --span-func main.load "
	                          "--span-func main.countDown --span-func main.pause -- %s",
	                          program);
	assert_string_equal(without_ids(transcribe(path).text),
	                    "main.guard{ main.descend{ main.descend{ main.descend{ } } } } main.pause{ } "
	                    "main.guard{ main.descend{ main.descend{ main.descend{ } } } } main.pause{ } "
	                    "main.guard{ main.load{ } } main.pause{ } "
	                    "main.descend{ main.descend{ } } main.pause{ } "
	                    "main.descend{ main.descend{ main.guard{ main.descend{ } } } } main.pause{ } "
	                    "main.countDown{ } main.pause{ }");
	assert_int_equal(json_integer_at(span_row(path, "main.descend"), "incomplete"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_jump_or_an_exception_within_a_coroutine_ends_the_call),
		cmocka_unit_test(a_jump_out_of_a_signal_stack_ends_the_call),
		cmocka_unit_test(a_panic_that_rust_catches_ends_the_call),
		cmocka_unit_test(a_call_that_an_unseen_jump_leaves_is_abandoned_without_the_time_after_it),
		cmocka_unit_test(a_call_that_an_unseen_jump_leaves_is_no_hang_if_no_probe_follows),
		cmocka_unit_test(go_calls_end_at_a_recovered_panic_and_at_goexit),
	};
	return RUN_TESTS(tests);
}
