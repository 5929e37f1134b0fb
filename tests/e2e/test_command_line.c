/* What all commands share: help, usage errors, exit statuses, standard streams and colour. */
#include "tests/support/json.h"
#include "tests/support/terminal.h"

#define RECORDING "tests/data/format-1.data"

static void assert_one_line(struct outcome outcome, int status, const char *part)
{
	assert_int_equal(outcome.status, status);
	assert_string_equal(outcome.out, "");
	assert_contains(outcome.err, part);
	assert_string_equal(strchr(outcome.err, '\n'), "\n");
}

TEST(help_and_the_version_go_to_stdout)
{
	assert_string_equal(run_ok("spperf --version").out, "spperf " SPPERF_VERSION "\n");
	assert_contains(run_ok("spperf --help").out, "\n  record ");
	assert_string_equal(run_ok("spperf help record").out, run_ok("spperf record -h").out);
	assert_int_equal(run("spperf").status, 2);
}

TEST(wrong_usage_is_one_line_with_status_2_and_a_failure_has_status_1)
{
	assert_one_line(run("spperf recrod"), 2, "did you mean 'record'?");
	assert_one_line(run("spperf help exprot"), 2, "did you mean 'export'?");
	assert_one_line(run("spperf info --jsno"), 2, "did you mean '--json'?");
	assert_one_line(run("spperf info --from soon"), 2, "--from: 'soon' is not a duration");
	assert_one_line(run("spperf info 'a\nb\033[2J'"), 1, "cannot open a\\nb\\x1b[2J: no such file");
}

TEST(a_closed_pipe_ends_quietly_and_a_full_disk_does_not)
{
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	close(ends[0]);
	assert_string_equal(run("spperf info " RECORDING " >&%d", ends[1]).err, "");
	assert_string_equal(run_ok("trap '' PIPE; spperf info " RECORDING " >&%d", ends[1]).err, "");
	close(ends[1]);
	assert_one_line(run("spperf --help >/dev/full"), 1, "cannot write to standard output: no space left");
	assert_one_line(run("spperf info " RECORDING " >&-"), 1, "cannot write to standard output");
}

TEST(a_recording_is_read_from_standard_input_and_a_truncated_one_with_a_warning)
{
	assert_string_equal(run_ok("cat " RECORDING " | spperf info -").out, run_ok("spperf info " RECORDING).out);
	struct outcome truncated = run_ok("head -c -10 " RECORDING " | spperf info --json -");
	assert_contains(truncated.err, "warning: standard input is truncated");
	assert_false(json_bool_at(json_parse(truncated.out), "ended_cleanly"));
	assert_int_equal(json_integer_at(json_parse(truncated.out), "samples"), 456);
}

TEST(the_name_of_standard_output_appends_where_the_shell_does)
{
	const char *log = scratch_path("log");
	run_ok("echo earlier >%s && spperf info " RECORDING " -o /dev/stdout >>%s", log, log);
	assert_contains(read_whole_file(log, NULL), "earlier\nTarget");
}

TEST(a_result_never_replaces_a_recording)
{
	const char *copy = scratch_path("copy.data");
	run_ok("cp " RECORDING " %s", copy);
	assert_one_line(run("spperf info " RECORDING " -o %s", copy), 2, "is a recording");
	run_ok("cmp " RECORDING " %s", copy);
}

static const char *screen_of(unsigned short columns, const char *command)
{
	struct terminal terminal = terminal_start(columns, "%s", command);
	return terminal_finish(&terminal);
}

TEST(colour_is_only_for_a_terminal_that_wants_it)
{
	assert_contains(screen_of(80, "spperf --help"), "\033[1m");
	assert_lacks(screen_of(80, "NO_COLOR=1 spperf --help"), "\033");
	assert_lacks(screen_of(80, "TERM=dumb spperf --help"), "\033");
	assert_lacks(screen_of(80, "spperf --help | cat"), "\033");
}

TEST(help_fits_the_terminal)
{
	for (char *rest = keep(copy_string(screen_of(70, "NO_COLOR=1 spperf info --help"))); rest;)
		assert_in_range(strcspn(strsep(&rest, "\n"), "\r"), 0, 70);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(help_and_the_version_go_to_stdout),
		cmocka_unit_test(wrong_usage_is_one_line_with_status_2_and_a_failure_has_status_1),
		cmocka_unit_test(a_closed_pipe_ends_quietly_and_a_full_disk_does_not),
		cmocka_unit_test(a_recording_is_read_from_standard_input_and_a_truncated_one_with_a_warning),
		cmocka_unit_test(the_name_of_standard_output_appends_where_the_shell_does),
		cmocka_unit_test(a_result_never_replaces_a_recording),
		cmocka_unit_test(colour_is_only_for_a_terminal_that_wants_it),
		cmocka_unit_test(help_fits_the_terminal),
	};
	return RUN_TESTS(tests);
}
