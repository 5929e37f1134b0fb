/* Tests the commands export, view and push, and that other tools can read their output. */
#include <signal.h>
#include <stdio.h>

#include "tests/support/profile.h"
#include "tests/support/pyroscope.h"

/* Creates a new directory that contains a recording named spperf.data. */
static const char *make_directory(void)
{
	static unsigned serial;
	const char *directory = scratch_path(text_of("directory%u", serial++));
	run_ok("mkdir %s", directory);
	AUTO(builder_free) struct builder *builder = builder_create();
	builder->session.start_unix_ns = clock_read_ns(CLOCK_REALTIME);
	add_requests(builder);
	builder_save(builder, text_of("%s/spperf.data", directory));
	return directory;
}

static void assert_refused(struct outcome outcome, int status, const char *part)
{
	assert_int_equal(outcome.status, status);
	assert_contains(outcome.err, part);
}

TEST(speedscope_goes_to_its_file_and_the_others_to_stdout)
{
	const char *directory = make_directory();
	struct outcome outcome = run_ok("cd %s && spperf export", directory);
	assert_string_equal(outcome.out, "");
	assert_contains(outcome.err, "spperf.speedscope.json");
	const char *file = read_whole_file(text_of("%s/spperf.speedscope.json", directory), NULL);
	parse_speedscope(file);
	assert_string_equal(run_ok("cd %s && spperf export -o -", directory).out, file);
	assert_string_equal(run_ok("cd %s && spperf export -f folded --span request --pick slowest", directory).out,
	                    "worker;main;handle;rehash 30\nworker;main;handle;parse 4\n");
	json_at(json_parse(run_ok("cd %s && spperf export -f chrome", directory).out), "traceEvents");
}

TEST(the_suffix_of_the_output_chooses_the_format_unless_one_is_given)
{
	const char *directory = make_directory();
	assert_contains(run_ok("cd %s && spperf export -o new/a.SVG && cat new/a.SVG", directory).out, "<svg");
	assert_contains(run_ok("cd %s && spperf export -o a.html && cat a.html", directory).out, "<!doctype html>");
	parse_speedscope(run_ok("cd %s && spperf export -f speedscope -o a.svg && cat a.svg", directory).out);
}

TEST(a_failed_export_leaves_existing_files_unchanged)
{
	const char *directory = make_directory();
	assert_refused(run("cd %s && spperf export -o ./spperf.data", directory), 2, "is a recording");
	assert_refused(run("cd %s && echo kept >a.json && spperf export --span none -o a.json", directory), 1, "none");
	assert_refused(run("cd %s && spperf export -f png -o a.json", directory), 2, "speedscope");
	assert_string_equal(run_ok("cd %s && spperf export && cat a.json", directory).out, "kept\n");
}

/* Converts a figure such as `2002002ns` to the nearest number of samples at the default frequency. */
static int64_t samples_in(const char *time)
{
	return (int64_t)(strtod(time, NULL) * 999 / 1e9 + 0.5);
}

TEST(go_tool_pprof_agrees_with_report_on_a_real_recording)
{
	require_root();
	require_program("go");
	const char *recording = record("-e cpu-clock -- %s 1", built_path("examples/server"));
	const char *profile = scratch_path("server.pb.gz");
	run_ok("spperf export %s -o %s", recording, profile);
	yajl_val report = json_parse(run_ok("spperf report --json %s", recording).out);
	const char *pprof = text_of("HOME=%s go tool pprof", scratch_path(""));
	const char *top = run_ok("%s -top -sample_index=cpu -unit=ns -nodefraction=0 %s", pprof, profile).out;
	assert_contains(top, "File: server\nBuild ID: ");
	assert_contains(top, text_of("of %lldns total", (long long)json_integer_at(report, "total_ns")));

	size_t rows = 0;
	for (const char *line = strchr(strstr(top, "cum%"), '\n') + 1; *line; line = strchr(line, '\n') + 1, rows++) {
		char self[32];
		char total[32];
		char name[256];
		assert_int_equal(sscanf(line, "%31s %*s %*s %31s %*s %255s", self, total, name), 3);
		yajl_val function = json_find(report, "functions", "name", name);
		if (!function)
			fail_msg("only pprof has %s", name);
		assert_int_equal(samples_in(self), json_integer_at(function, "self"));
		assert_int_equal(samples_in(total), json_integer_at(function, "total"));
	}
	assert_int_equal(rows, json_length_at(report, "functions"));
	assert_contains(run_ok("%s -tags %s", pprof, profile).out, "span:");
	assert_contains(run_ok("%s -top -lines %s", pprof, profile).out, "server.c:");
}

TEST(push_sends_a_file_and_says_so)
{
	AUTO(mock_server_stop)
	struct mock_server *server = mock_server_start((struct mock_server_options){ .authorization = "Bearer abc" });
	const char *push = text_of("spperf push %s/spperf.data --url %s", make_directory(), mock_server_url(server));
	assert_contains(run_ok("SPPERF_PUSH_TOKEN=abc %s --name shop --label a=b", push).err,
	                "Sent 2 stacks in 1 request");
	assert_int_equal(mock_server_total(server, "samples"), 520);
	assert_refused(run("%s --name shop", push), 1, "answered 401");
	assert_refused(run("%s", push), 2, "--name");
	assert_refused(run("spperf push --name shop"), 2, "--url");
}

#define NO_DISPLAY "env -u DISPLAY -u WAYLAND_DISPLAY -u BROWSER TMPDIR=."

TEST(view_finds_speedscope_or_says_how_to_get_it)
{
	const char *directory = make_directory();
	const char *view =
		text_of("cd %s && " NO_DISPLAY " PATH=%s/bin %s view", directory, directory, built_path("spperf"));
	assert_refused(run("%s", view), 1, "npm install --global speedscope");

	run_ok("cd %s && mkdir -p bin lib/speedscope/bin lib/speedscope/dist/release && ln -s "
	       "../lib/speedscope/bin/cli.mjs "
	       "bin/speedscope && touch lib/speedscope/bin/cli.mjs lib/speedscope/dist/release/index.html",
	       directory);
	struct outcome outcome = run_ok("%s", view);
	assert_contains(outcome.err, "Open this in a browser");
	assert_contains(run_ok("cat %s", outcome.out + strlen("file://")).out,
	                "/lib/speedscope/dist/release/index.html#");

	run_ok("cd %s && mv lib node_modules && touch -d '2 days ago' spperf-view-*", directory);
	assert_contains(run_ok("cat %s", run_ok("%s", view).out + strlen("file://")).out, "/node_modules/speedscope/");
	assert_string_equal(run_ok("ls -d %s/spperf-view-* | wc -l", directory).out, "1\n");
}

TEST(view_hands_its_page_to_the_browser)
{
	const char *directory = make_directory();
	run_ok("cd %s && mkdir -p dist/release && touch dist/release/index.html opened && "
	       "printf '#!/bin/sh\\necho \"file://$1\" >>opened\\n' >browser && chmod +x browser",
	       directory);
	const char *view = "spperf view --speedscope .";
	const char *url = run_ok("cd %s && " NO_DISPLAY " BROWSER=./browser %s", directory, view).out;
	struct child opened = start("tail -f %s/opened", directory);
	await_output(&opened, url);
	stop(&opened, SIGTERM);
	assert_contains(run_ok("cd %s && " NO_DISPLAY " BROWSER=./absent %s", directory, view).err,
	                "cannot start a browser");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(speedscope_goes_to_its_file_and_the_others_to_stdout),
		cmocka_unit_test(the_suffix_of_the_output_chooses_the_format_unless_one_is_given),
		cmocka_unit_test(a_failed_export_leaves_existing_files_unchanged),
		cmocka_unit_test(go_tool_pprof_agrees_with_report_on_a_real_recording),
		cmocka_unit_test(push_sends_a_file_and_says_so),
		cmocka_unit_test(view_finds_speedscope_or_says_how_to_get_it),
		cmocka_unit_test(view_hands_its_page_to_the_browser),
	};
	return RUN_TESTS(tests);
}
