#include "tests/support/span_ends.h"

#include <signal.h>

#include "base/clock.h"
#include "tests/support/probed.h"

#define RULE "-F 99 --span-usdt request=app:begin,app:end"
/* How long the scenes of tests/workloads/span_ends.c pause. */
#define PAUSE_NS (30 * NS_PER_MS)

struct triggered_run {
	/* The final window, which is long enough to hold the whole run. */
	const char *path;
	int64_t slow_count;
};

static struct triggered_run run_scene(const char *options, const char *scene)
{
	require_root();
	const char *path = fresh_recording_path();
	const char *messages = run_ok("spperf record -o %s --flight 10m %s -- %s %s", path, options,
	                              built_path("workloads/span_ends"), scene)
	                               .err;
	const char *summary = strstr(messages, "Triggers found ");
	assert_non_null(summary);
	return (struct triggered_run){ path, strtol(summary + strlen("Triggers found "), NULL, 10) };
}

/* How many instances `spperf spans` shows as longer than the limit. */
static int64_t count_slow(const char *path, const char *name, int64_t limit_ns)
{
	yajl_val row =
		json_find(json_parse(run_ok("spperf spans --json --slowest 1000 %s", path).out), "spans", "name", name);
	int64_t count = 0;
	JSON_FOR_EACH(instance, row, "slowest")
		count += json_integer_at(instance, "duration_ns") > limit_ns;
	return count;
}

TEST(a_span_whose_end_probe_is_skipped_is_no_hang_and_gets_no_idle_time)
{
	static const struct {
		const char *scene;
		int count, abandoned;
	} cases[] = { { "return 600", 6, 3 }, { "longjmp 600", 1, 1 } };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct triggered_run run = run_scene(RULE " --trigger 'request>500ms'", cases[i].scene);
		assert_int_equal(run.slow_count, 0);
		yajl_val row = span_row(run.path, "request");
		assert_int_equal(json_integer_at(row, "count"), cases[i].count);
		assert_int_equal(json_integer_at(row, "incomplete"), cases[i].abandoned);
		assert_int_equal(json_integer_at(row, "at_least_count"), 0);
		/* An abandoned span ends when it was last known to be open, which may be at its begin. */
		assert_between(json_number_at(row, "total_ns"), cases[i].count - cases[i].abandoned, 500 * NS_PER_MS);
	}
}

TEST(an_end_probe_belongs_to_the_span_that_began_in_its_frame)
{
	struct triggered_run run = run_scene(RULE " --trigger 'request>20ms'", "nested");
	assert_string_equal(transcribe(run.path).text, "request{ request{ } }");
	assert_int_equal(json_integer_at(span_row(run.path, "request"), "incomplete"), 1);
	assert_int_equal(run.slow_count, 1);
}

TEST(a_span_may_end_in_a_later_call_of_its_function)
{
	struct triggered_run run = run_scene(RULE " --trigger 'request>20ms'", "steps");
	yajl_val row = span_row(run.path, "request");
	assert_int_equal(json_integer_at(row, "incomplete"), 0);
	assert_true(json_number_at(row, "total_ns") >= PAUSE_NS);
	assert_int_equal(run.slow_count, 1);
}

TEST(triggers_agree_with_spans_when_calls_change_cpu)
{
	struct triggered_run run =
		run_scene(RULE " --span-func migrate --trigger 'request>100ms' --trigger 'migrate>100ms'", "migrate");
	assert_int_equal(span_count(run.path, "request"), 60);
	int64_t shown =
		count_slow(run.path, "request", 100 * NS_PER_MS) + count_slow(run.path, "migrate", 100 * NS_PER_MS);
	assert_true(shown >= 6);
	assert_int_equal(run.slow_count, shown);
}

TEST(the_shutdown_after_the_last_turn_of_a_loop_is_no_hang)
{
	struct triggered_run run =
		run_scene("-F 99 --span-usdt turn=app:turn,app:turn --trigger 'turn>500ms'", "loop 600");
	assert_int_equal(span_count(run.path, "turn"), 5);
	assert_int_equal(json_integer_at(span_row(run.path, "turn"), "at_least_count"), 0);
	assert_int_equal(run.slow_count, 0);
}

TEST(an_async_span_does_not_outlive_its_process)
{
	struct triggered_run run = run_scene("-F 99 --trigger 'job>500ms'", "async 600");
	assert_int_equal(span_count(run.path, "job"), 1);
	assert_int_equal(run.slow_count, 0);
}

TEST(a_span_that_was_open_at_attach_time_lasted_at_least_until_its_end)
{
	require_root();
	const char *path = fresh_recording_path();
	struct child target = start_workload("span_ends hang");
	struct child recorder = start_recording(path, RULE " --flight 10m --trigger 'request>20ms' -p %d", target.pid);
	sleep_ms(50);
	assert_int_equal(stop(&target, SIGUSR1).status, 0);
	assert_contains(finish(&recorder).err, "because 'request' took at least ");
	yajl_val row = span_row(path, "request");
	assert_int_equal(json_integer_at(row, "at_least_count"), 1);
	assert_true(json_number_at(row, "max_ns") >= 50 * NS_PER_MS);
}

int run_span_end_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_span_whose_end_probe_is_skipped_is_no_hang_and_gets_no_idle_time),
		cmocka_unit_test(an_end_probe_belongs_to_the_span_that_began_in_its_frame),
		cmocka_unit_test(a_span_may_end_in_a_later_call_of_its_function),
		cmocka_unit_test(triggers_agree_with_spans_when_calls_change_cpu),
		cmocka_unit_test(the_shutdown_after_the_last_turn_of_a_loop_is_no_hang),
		cmocka_unit_test(an_async_span_does_not_outlive_its_process),
		cmocka_unit_test(a_span_that_was_open_at_attach_time_lasted_at_least_until_its_end),
	};
	return RUN_TESTS(tests);
}
