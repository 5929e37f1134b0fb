/*
 * Measures what span markers cost, with the workload marker_loop.c. Run it with `make bench-markers`. Each test prints
 * its figures, and fails if it misses its goal.
 */
#include <signal.h>

#include "base/clock.h"
#include "tests/support/figures.h"
#include "tests/support/profile.h"

#define LOOP built_path("bench/marker_loop")
#define TRACY_LOOP built_path("bench/tracy_loop")
#define DATA scratch_path("spans.data")
#define RUNS 5

static double printed_by(const char *command)
{
	return strtod(run_ok("%s", command).out, NULL);
}

/*
 * Records marker_loop in this mode, checks that exactly `spans` spans arrived, and returns the number that it printed.
 */
static double recorded(const char *mode, int64_t spans)
{
	require_root();
	double printed = printed_by(text_of("spperf record -o %s -- %s %s", DATA, LOOP, mode));
	yajl_val info = info_of(DATA);
	assert_int_equal(json_integer_at(info, "lost_span_events"), 0);
	assert_int_equal(json_integer_at(info, "spans"), spans);
	return printed;
}

TEST(a_span_costs_under_a_nanosecond_when_off)
{
	AUTO_ARRAY(double) off_ns = NULL;
	for (int i = 0; i < RUNS; i++)
		arrput(off_ns, printed_by(text_of("%s spans", LOOP)));
	expect_at_most("nanoseconds for a span while nothing records",
	               report_figure("a span, not recorded", off_ns, "ns"), 1);
	assert_goals_met();
}

/*
 * Alternates between the recorded loop and `command`, which prints the cost of the alternative that `rival` names. The
 * goal is that a span costs at most `highest_ratio` times as much.
 */
static void compare_with(const char *rival, const char *command, double highest_ratio)
{
	AUTO_ARRAY(double) on_ns = NULL;
	AUTO_ARRAY(double) rival_ns = NULL;
	for (int i = 0; i < RUNS; i++) {
		arrput(on_ns, recorded("spans", 4100000));
		arrput(rival_ns, printed_by(command));
	}
	report_figure("a span, recorded", on_ns, "ns");
	report_figure(rival, rival_ns, "ns");
	expect_at_most(text_of("a span relative to %s", rival), report_ratio("ratio", on_ns, rival_ns), highest_ratio);
	assert_goals_met();
}

TEST(a_recorded_span_costs_at_most_0_7_of_two_clock_readings)
{
	compare_with("two clock_gettime calls", text_of("%s clock", LOOP), 0.7);
}

TEST(a_recorded_span_costs_less_than_tracys)
{
	if (access(TRACY_LOOP, X_OK) != 0)
		skip();
	/* Tracy's client listens on a port and broadcasts, so it runs in a network namespace of its own. */
	compare_with("a Tracy span", text_of("TRACY_NO_SYS_TRACE=1 unshare -n %s spans", TRACY_LOOP), 1);
}

TEST(five_million_spans_a_second_arrive_with_none_lost)
{
	expect_at_most("seconds for 15 million spans, none lost", 15 / recorded("paced", 15000000), 3);
	assert_goals_met();
}

TEST(attaching_and_detaching_take_under_half_a_second_with_1000_markers)
{
	require_root();
	AUTO(fclose) FILE *source = fopen(scratch_path("many.c"), "we");
	fputs("#include <spperf.h>\n#include <unistd.h>\nint main(void) { write(1, \"ready\", 5); for (;;) {\n",
	      source);
	for (int i = 0; i < 1000; i++)
		fprintf(source, "{ SPPERF_SCOPE(\"span %d\"); }\n", i);
	fputs("usleep(10000); } }\n", source);
	fflush(source);
	run_ok("cc -O1 -Iinclude -o %s %s", scratch_path("many"), scratch_path("many.c"));
	struct child target = start("%s", scratch_path("many"));
	await_output(&target, "ready");

	AUTO_ARRAY(double) overhead_ms = NULL;
	for (int i = 0; i < RUNS; i++) {
		uint64_t start_ns = monotonic_ns();
		run_ok("spperf record -p %d -d 100ms -o %s", target.pid, DATA);
		arrput(overhead_ms, (double)(monotonic_ns() - start_ns) / NS_PER_MS - 100);
	}
	stop(&target, SIGKILL);
	assert_int_equal(json_length_at(json_parse(run_ok("spperf spans --json %s", DATA).out), "spans"), 1000);
	expect_at_most("milliseconds to attach and detach",
	               report_figure("attach and detach, 1,000 markers", overhead_ms, "ms"), 500);
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_span_costs_under_a_nanosecond_when_off),
		cmocka_unit_test(a_recorded_span_costs_at_most_0_7_of_two_clock_readings),
		cmocka_unit_test(a_recorded_span_costs_less_than_tracys),
		cmocka_unit_test(five_million_spans_a_second_arrive_with_none_lost),
		cmocka_unit_test(attaching_and_detaching_take_under_half_a_second_with_1000_markers),
	};
	return RUN_TESTS(tests);
}
