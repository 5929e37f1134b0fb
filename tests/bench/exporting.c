/*
 * Measures how long exports take to write, and to open in headless Chromium. All times are CPU time. Run it with `make
 * bench-exporting`. Each test prints its figures, and fails if it misses a goal.
 */
#include "tests/browser/browser.h"
#include "tests/support/figures.h"
#include "tests/support/profile.h"

#define OPENING_LIMIT_SECONDS 10

/* Writes a synthetic recording, and returns its path. `size` is "SAMPLES SPANS THREADS STACKS". */
static const char *synthesize(const char *size)
{
	run_ok("%s %s %s", built_path("tests/bench/synthesize"), scratch_path("synthetic.data"), size);
	return scratch_path("synthetic.data");
}

static struct outcome export_to(const char *recording, const char *name)
{
	return run_ok("spperf export %s -o %s", recording, scratch_path(name));
}

/* Checks the time that speedscope takes to show "all threads", and then to draw each profile of the first thread. */
static void expect_to_open(const char *what, const char *path)
{
	double seconds = strtod(browser("openInSpeedscope", "%s", path), NULL);
	browser_do("startTiming");
	for (int i = 0; i < 3; i++) {
		browser("press", "n");
		browser_do("settleSpeedscope");
	}
	seconds += strtod(browser_do("stopTiming"), NULL);
	assert_no_problems();
	expect_at_most(text_of("seconds for speedscope to open %s", what), seconds, OPENING_LIMIT_SECONDS);
}

TEST(a_recording_of_clang_is_exported_in_a_quarter_of_a_second)
{
	const char *source = "#include <regex>\nint main() { return std::regex_match(\"a\", std::regex(\"a+\")); }\n";
	write_whole_file(scratch_path("a.cpp"), source, strlen(source));
	const char *recording = record("-- clang++ -O2 -c %s -o %s", scratch_path("a.cpp"), scratch_path("a.o"));
	expect_at_most("seconds to export clang", export_to(recording, "clang.json").cpu_seconds, 0.25);
	expect_to_open("clang", scratch_path("clang.json"));
	assert_goals_met();
}

TEST(a_huge_recording_is_exported_in_linear_time_and_bounded_memory)
{
	struct outcome small = export_to(synthesize("2000000 10000000 2000 50000"), "huge.json");
	struct outcome large = export_to(synthesize("10000000 50000000 2000 50000"), "huge.json");
	printf("10 million samples, 50 million spans, 2,000 threads: %.1f s\n", large.cpu_seconds);
	expect_at_most("time relative to a recording a fifth of the size", large.cpu_seconds / small.cpu_seconds, 6.5);
	expect_at_most("peak memory, in MB", large.peak_bytes / 1e6, 200);
	expect_to_open("the huge recording", scratch_path("huge.json"));
	assert_goals_met();
}

/* speedscope's time to open a profile grows with the square of the number of gaps between its samples. */
TEST(speedscope_opens_the_worst_case_exports_in_time)
{
	export_to(synthesize("1000000 240000 1 50000"), "one.json");
	expect_to_open("one thread that fills every budget", scratch_path("one.json"));

	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 1, 1, "sparse");
	for (int i = 1; i <= 58000; i++)
		builder_sample(builder, thread, "main;poll", MS(10 * i));
	expect_to_open("a gap after every sample", export_to_file(builder, "speedscope", ".json"));
	assert_goals_met();
}

TEST(the_report_redraws_quickly_with_100000_samples)
{
	export_to(synthesize("100000 100000 8 50000"), "report.html");
	browser("open", "file://%s", scratch_path("report.html"));
	const int rounds = 10;
	browser_do("startTiming");
	for (int i = 0; i < rounds; i++) {
		browser("click", "#range-slow");
		browser("click", "#range-all");
	}
	expect_at_most("milliseconds for the report to redraw for a new range",
	               strtod(browser_do("stopTiming"), NULL) * 1000 / (2 * rounds), 100);
	assert_no_problems();
	assert_goals_met();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_recording_of_clang_is_exported_in_a_quarter_of_a_second),
		cmocka_unit_test(a_huge_recording_is_exported_in_linear_time_and_bounded_memory),
		cmocka_unit_test(speedscope_opens_the_worst_case_exports_in_time),
		cmocka_unit_test(the_report_redraws_quickly_with_100000_samples),
	};
	return RUN_TESTS(tests);
}
