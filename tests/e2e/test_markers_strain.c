/*
 * Tests that markers have no side effects on the program, and that they stay correct with many threads, in signal
 * handlers and at their size limits.
 */
#include "tests/support/exporting.h"
#include "tests/support/process.h"
#include "tests/support/transcript.h"

#define MARKED built_path("workloads/marked")
#define DATA scratch_path("spans.data")

TEST(markers_have_no_side_effects)
{
	assert_string_equal(run_ok("%s side-effects", MARKED).out,
	                    "kept errno 1, new files 0, threads 1, mapped 0, evaluated 0\n");
	assert_string_equal(transcribe_command(0, "%s side-effects", MARKED).out,
	                    "kept errno 1, new files 0, threads 1, mapped 0, evaluated 4000\n");
}

TEST(short_lived_threads_lose_nothing_and_reuse_their_buffers)
{
	assert_between(strtod(transcribe_command(0, "%s --buffered churn", MARKED).out, NULL), 0, 512 * 1024);
	assert_int_equal(count_parts(transcribe(DATA).text, "short{ }"), 1000);
}

static void check_signals(const char *options)
{
	char *rest;
	size_t rounds = strtoul(transcribe_command(0, "%s %s signals", MARKED, options).out, &rest, 10),
	       handled = strtoul(rest, NULL, 10);
	const char *text = transcribe(DATA).text;
	assert_true(handled > 0);
	assert_int_equal(count_parts(text, "handler[a-tag-of-several-words]{ }"), handled);
	assert_int_equal(count_parts(text, "outer{"), rounds);
	assert_int_equal(count_parts(text, "inner{"), rounds);
	assert_int_equal(count_parts(text, " ") + 1, 4 * rounds + 2 * handled);
}

TEST(markers_in_a_signal_handler_corrupt_nothing)
{
	check_signals("");
	check_signals("--buffered");
}

TEST(a_thread_s_markers_still_work_after_a_longjmp_out_of_a_marker)
{
	struct transcript spans = transcribe_command(0, "%s --buffered abandoned", MARKED);
	assert_contains(spans.text, "outer{ inner{ } }");
	assert_int_equal(count_parts(spans.text, "GAP") > 0, spans.lost_events > 0);
}

TEST(names_and_tags_are_whole_at_their_limits_and_visibly_truncated_past_them)
{
	struct transcript spans = transcribe_command(0, "%s --buffered limits 100000", MARKED);
	const char letters[] = "abcd";
	const size_t kept[] = { 512, 512, 1024, 1021 };
	const char *formats[][2] = { { "", "{" }, { " ", "…{" }, { "[", "]{" }, { "[", "…]{" } };
	for (size_t i = 0; i < 4; i++) {
		char *text = memset(keep(allocate(1, kept[i] + 1)), letters[i], kept[i]);
		assert_contains(spans.text, text_of("%s%s%s", formats[i][0], text, formats[i][1]));
	}
	/* This many names fill the recorder's table of names several times, while the enclosing scope stays open. */
	assert_int_equal(count_parts(spans.text, "!name "), 100000);
	assert_contains(spans.text, "names{ !name 100000 !name 99999 ");
	assert_contains(spans.text, "!name 3 !name 2 !name 1 }");
	assert_contains(run_ok("spperf spans --span names %s", DATA).out, "names");
}

TEST(a_corrupted_buffer_affects_only_its_own_thread)
{
	struct transcript spans = transcribe_command(0, "%s --buffered scribble", MARKED);
	assert_contains(spans.text, "unharmed{ }");
	assert_true(spans.lost_events > 0);
	parse_speedscope(run_ok("spperf export %s -o -", DATA).out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(markers_have_no_side_effects),
		cmocka_unit_test(short_lived_threads_lose_nothing_and_reuse_their_buffers),
		cmocka_unit_test(markers_in_a_signal_handler_corrupt_nothing),
		cmocka_unit_test(a_thread_s_markers_still_work_after_a_longjmp_out_of_a_marker),
		cmocka_unit_test(names_and_tags_are_whole_at_their_limits_and_visibly_truncated_past_them),
		cmocka_unit_test(a_corrupted_buffer_affects_only_its_own_thread),
	};
	return RUN_TESTS(tests);
}
