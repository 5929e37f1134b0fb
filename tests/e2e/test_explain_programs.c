/* Tests explain on real recordings of a hang, and of programs whose causes lie beside their standard library. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/probed.h"

/* How long a test lets the server hang. The machine is not expected to delay another request by nearly as much. */
#define HANG_MS 700

static const char *build(const char *name, const char *compiler, const char *source)
{
	require_root();
	require_program(strncmp(compiler, "rustc", strlen("rustc")) ? "g++" : "rustc");
	const char *path = scratch_path(name);
	if (access(path, F_OK) != 0)
		run_ok("%s -o %s tests/workloads/explain/%s", compiler, path, source);
	return path;
}

static yajl_val explain(const char *path, const char *options)
{
	return json_parse(run_ok("spperf explain --json %s %s", options, path).out);
}

static const char *last_function(yajl_val explanation)
{
	return json_text_at(explanation,
	                    text_of("causes.0.stack.%zu", json_length_at(explanation, "causes.0.stack") - 1));
}

static void assert_hang(const char *path, const char *span)
{
	const char *option = text_of("--span %s", span);
	yajl_val explanation = explain(path, option);
	assert_true(json_bool_at(explanation, "slow_at_least") && json_bool_at(explanation, "slowest.0.at_least"));
	assert_true(json_integer_at(explanation, "slowest.0.duration_ns") >= HANG_MS * (int64_t)NS_PER_MS);
	assert_string_equal(last_function(explanation), "take_row");
	assert_contains(run_ok("spperf explain %s %s", option, path).out, "at least");

	yajl_val row = span_row(path, span);
	assert_true(json_bool_at(row, "max_at_least"));
	assert_int_equal(json_integer_at(row, "max_ns"), json_integer_at(explanation, "max_ns"));
	assert_contains(run_ok("spperf export -f html -o - %s", path).out, "\"slow_at_least\":true");
}

static const char *build_deadlock(void)
{
	return build("deadlock", "gcc -O2 -g -Iinclude", "deadlock.c");
}

TEST(a_hang_at_the_end_of_a_recording_leads)
{
	const char *server = build_deadlock(), *path = fresh_recording_path();
	struct child recorder =
		start("spperf record -o %s --off-cpu --span-usdt probed=server:begin,server:end -- %s", path, server);
	await_output(&recorder, "ready");
	sleep_ms(HANG_MS);
	stop(&recorder, SIGTERM);
	assert_hang(path, "request");
	assert_hang(path, "probed");
}

TEST(a_hang_at_the_start_of_a_recording_leads)
{
	struct child server = start("%s", build_deadlock());
	await_output(&server, "ready");
	const char *path = fresh_recording_path();
	struct child recorder =
		start_recording(path, "-p %d --off-cpu --span-usdt probed=server:begin,server:end", server.pid);
	sleep_ms(HANG_MS);
	assert_int_equal(stop(&server, SIGUSR1).status, 0);
	assert_int_equal(finish(&recorder).status, 0);
	assert_hang(path, "probed");
}

TEST(a_cause_in_a_namespace_called_core_is_named_with_and_without_debug_information)
{
	static const char *const flags[] = { "-g", "-g0" };
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		const char *game =
			build(text_of("levels%s", flags[i]), text_of("g++ -O2 -Iinclude %s", flags[i]), "levels.cpp");
		const char *path = record("--off-cpu -- %s", game);
		assert_string_equal(last_function(explain(path, "")), "core::load_level");
		assert_lacks(run_ok("spperf explain %s", path).out, "std::for_each");
	}
}

TEST(one_large_block_is_a_cause)
{
	const char *path = record("--alloc -- %s", build("levels-g", "g++ -O2 -Iinclude -g", "levels.cpp"));
	yajl_val explanation = explain(path, "--profile alloc --pick slowest");
	assert_string_equal(last_function(explanation), "core::load_level");
	assert_int_equal(json_integer_at(explanation, "causes.0.excess"), 64 << 20);
}

TEST(a_cause_in_rust_ends_in_the_programs_function_with_and_without_debug_information)
{
	static const char *const flags[] = { "-g", "-Cstrip=debuginfo" };
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		const char *shop = build(text_of("shop%zu", i), text_of("rustc -O %s", flags[i]), "shop.rs");
		yajl_val explanation = explain(record("--off-cpu --span-func handle -- %s", shop), "");
		assert_string_equal(last_function(explanation), "shop::look_up");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hang_at_the_end_of_a_recording_leads),
		cmocka_unit_test(a_hang_at_the_start_of_a_recording_leads),
		cmocka_unit_test(a_cause_in_a_namespace_called_core_is_named_with_and_without_debug_information),
		cmocka_unit_test(one_large_block_is_a_cause),
		cmocka_unit_test(a_cause_in_rust_ends_in_the_programs_function_with_and_without_debug_information),
	};
	return RUN_TESTS(tests);
}
