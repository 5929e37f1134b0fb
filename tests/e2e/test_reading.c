/* Tests the options, messages and exit statuses of report, spans, explain and diff, on a synthetic recording. */
#include "tests/support/builder.h"
#include "tests/support/json.h"
#include "tests/support/language_stacks.h"
#include "tests/support/synthetic.h"
#include "tests/support/terminal.h"

/*
 * The path of the synthetic recording, quoted for the shell. It has a space, to test the commands that explain prints.
 */
static const char *server(void)
{
	const char *path = scratch_path("my server.data");
	if (access(path, F_OK))
		synthetic_write(path, (struct synthetic_size){ 8000, 8000, 4, 50 });
	return text_of("'%s'", path);
}

static const char *output_of(const char *command)
{
	return run_ok("spperf %s %s", command, server()).out;
}

TEST(each_form_of_report_shows_its_part)
{
	assert_contains(output_of("report --tree"), "      rehash_table\n");
	assert_contains(output_of("report --tree --by thread"), " worker\n");
	assert_lacks(output_of("report --callers rehash_table"), "step_");
	assert_contains(output_of("report --profile lock"), "janitor  compact_cache\n");
	assert_contains(output_of("report --profile off-cpu"), "serve > handle > fetch_backend\n");
	assert_string_equal(
		json_text_at(json_parse(output_of("report --callers rehash_table --json")), "callers.0.name"),
		"handle");
	assert_non_null(
		json_find(json_parse(output_of("report --callees handle --json")), "callees", "name", "rehash_table"));
	assert_int_equal(json_length_at(json_parse(output_of("report --json -n 2")), "functions"), 2);
	assert_int_equal(json_integer_at(json_parse(output_of("spans --tree --json")), "spans.1.depth"), 1);
	assert_contains(run_ok("spperf diff -f svg %s %s", server(), server()).out, "<svg");
}

TEST(the_command_that_explain_prints_can_be_pasted_and_selects_the_worst_instance)
{
	yajl_val explanation = json_parse(output_of("explain --json --thread 'work*' --from 0.5s --to 1234567us"));
	const char *arguments = json_text_at(explanation, "view_command") + strlen("spperf view");
	yajl_val spans = json_parse(run_ok("spperf spans --json %s", arguments).out);
	assert_int_equal(json_integer_at(spans, "spans.0.count"), 1);
	assert_string_equal(json_text_at(spans, "spans.0.slowest.0.tag"), json_text_at(explanation, "slowest.0.tag"));
	assert_contains(output_of("explain --tag '*' --longer-than 1500ns --all-threads"),
	                " --tag '*' --longer-than 0.0015ms --pick slowest --all-threads\n");
	assert_contains(run_ok("cd %s && cp %s ./-x && spperf explain -- -x", scratch_path(""), server()).out,
	                "spperf view ./-x ");
}

TEST(wrong_usage_and_missing_names_have_their_own_exit_status)
{
	static const struct {
		const char *command;
		int status;
		const char *message;
	} cases[] = {
		{ "report --callers a --callees b", 2, "cannot be combined" },
		{ "report --tree --by line", 2, "cannot be combined" },
		{ "report --pick slowest", 2, "--span" },
		{ "report --thread worker --thread janitor", 2, "--thread is given twice" },
		{ "spans -p 1 --pid 2", 2, "--pid is given twice" },
		{ "explain --thread janitor", 1, "no spans in the selected threads" },
		{ "report --callers rehash_tabel", 1, "did you mean 'rehash_table'" },
		{ "explain --span requst", 1, "did you mean 'request'" },
		{ "spans --profile alloc", 1, "record with --alloc" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct outcome outcome = run("spperf %s %s", cases[i].command, server());
		assert_int_equal(outcome.status, cases[i].status);
		assert_contains(outcome.err, cases[i].message);
		assert_string_equal(outcome.out, "");
	}
}

TEST(an_empty_recording_gives_empty_reports_and_passes_no_gate)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	const char *empty = builder_save(builder, scratch_path("empty.data"));
	assert_int_equal(json_length_at(json_parse(run_ok("spperf report --json %s", empty).out), "functions"), 0);
	assert_int_equal(json_length_at(json_parse(run_ok("spperf spans --json %s", empty).out), "spans"), 0);
	assert_contains(run("spperf explain %s", empty).err, "no spans");
	struct outcome gate = run("spperf diff %s %s --fail-above 10", server(), empty);
	assert_int_equal(gate.status, 1);
	assert_contains(gate.err, "cannot judge");
}

TEST(colour_is_for_terminals_and_never_with_no_color)
{
	struct terminal coloured = terminal_start(80, "env -u NO_COLOR TERM=xterm spperf explain %s", server());
	assert_contains(terminal_finish(&coloured), "\033[1mrequest");
	struct terminal plain = terminal_start(80, "env NO_COLOR=1 TERM=xterm spperf explain %s", server());
	assert_lacks(terminal_finish(&plain), "\033[1m");
	assert_lacks(output_of("explain"), "\033");
}

TEST(explain_picks_in_the_span_that_it_would_choose)
{
	assert_string_equal(output_of("explain --pick slowest"), output_of("explain --span request --pick slowest"));
}

TEST(an_empty_selection_gets_one_line_that_says_why)
{
	static const char *const commands[] = { "export -o - -f speedscope", "export -f folded", "export -f chrome",
		                                "export -f pprof",           "export -f svg",    "export -f html" };
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		assert_string_equal(run_ok("spperf %s --profile lock --thread janitor %s", commands[i], server()).err,
		                    "spperf: the lock profile is empty in this selection\n");
	}
	const char *lack = "spperf: no span named 'request' lies in the selected threads and time\n";
	assert_string_equal(run_ok("spperf export -o - --span request --thread janitor %s", server()).err, lack);
	assert_string_equal(run_ok("spperf explain --span request --thread janitor %s", server()).err, lack);
	assert_string_equal(run_ok("spperf spans --thread janitor %s", server()).err,
	                    "spperf: there are no spans in the selected threads and time\n");
	assert_contains(run_ok("spperf diff --profile lock --thread janitor %s %s", server(), server()).err,
	                "server.data: the lock profile is empty");
}

TEST(the_extension_of_the_output_file_chooses_json_or_svg)
{
	const char *json = scratch_path("r.json"), *picture = scratch_path("d.svg");
	assert_string_equal(run_ok("spperf report %s -o %s && cat %s", server(), json, json).out,
	                    output_of("report --json"));
	assert_contains(run_ok("spperf diff %s %s -o %s && cat %s", server(), server(), picture, picture).out, "<svg");
}

TEST(interpreter_frames_are_shown_only_with_their_option)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder_samples(builder, builder_thread(builder, 1, 1, "t"),
	                PYTHON_START PYTHON("handle:3", "/srv/app.py") EVAL, 0, 100);
	const char *path = builder_save(builder, scratch_path("python.data"));
	const char *commands[] = { "report --tree", "export -f folded -o -", "export -f speedscope -o -",
		                   "export -f html -o -", text_of("diff -f svg %s", path) };
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		const char *folded = run_ok("spperf %s %s", commands[i], path).out;
		assert_contains(folded, "handle");
		assert_lacks(folded, "Py_BytesMain");
		assert_contains(run_ok("spperf %s %s --interpreter-frames", commands[i], path).out, "Py_BytesMain");
	}
	assert_contains(run_ok("spperf report --by line %s", path).out, "app.py:3 handle");
	assert_lacks(run_ok("spperf info %s", path).out, "python3.11");
	assert_lacks(run("spperf explain %s", path).err, "spperf.h");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_of_report_shows_its_part),
		cmocka_unit_test(the_command_that_explain_prints_can_be_pasted_and_selects_the_worst_instance),
		cmocka_unit_test(wrong_usage_and_missing_names_have_their_own_exit_status),
		cmocka_unit_test(an_empty_recording_gives_empty_reports_and_passes_no_gate),
		cmocka_unit_test(colour_is_for_terminals_and_never_with_no_color),
		cmocka_unit_test(explain_picks_in_the_span_that_it_would_choose),
		cmocka_unit_test(an_empty_selection_gets_one_line_that_says_why),
		cmocka_unit_test(the_extension_of_the_output_file_chooses_json_or_svg),
		cmocka_unit_test(interpreter_frames_are_shown_only_with_their_option),
	};
	return RUN_TESTS(tests);
}
