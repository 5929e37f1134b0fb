/* The command lines of the targets, from the recorder to `report --by process`. */
#include <signal.h>

#include "tests/support/command_lines.h"
#include "tests/support/profile.h"

static yajl_val processes_of(const char *path)
{
	return json_parse(run_ok("spperf report --by process --json %s", path).out);
}

TEST(each_brief_program_has_its_own_command_line)
{
	require_root();
	check_command_lines_of_brief_programs();
}

TEST(a_running_process_without_a_main_thread_has_its_command_line_in_a_later_file)
{
	require_root();
	struct child target = start_workload("processes main-exits $(seq -f -I%%g 9000) last.c");
	struct child recorder = start_recording(scratch_path("r.data"), "--rotate 200ms --keep 1000 -p %d", target.pid);
	await_output(&recorder, "r.0002.data (");
	stop(&recorder, SIGINT);
	stop(&target, SIGKILL);
	yajl_val report = processes_of(scratch_path("r.0002.data"));
	assert_int_equal(json_length_at(report, "functions"), 1);
	assert_int_equal(json_integer_at(report, "functions.0.pid"), target.pid);
	assert_string_equal(json_text_at(report, "functions.0.name"), "processes");
	assert_contains(json_text_at(report, "functions.0.command_line"), "/processes main-exits -I1 -I2 ");
	assert_contains(json_text_at(report, "functions.0.command_line"), " -I9000 last.c");
}

TEST(every_thread_has_the_command_line_of_its_process)
{
	require_root();
	const char *program = built_path("workloads/processes");
	const char *lines = thread_command_lines(record("-- %s names one two", program));
	assert_contains(lines, text_of("\none: %s names one two\n", program));
	assert_contains(lines, text_of("\ntwo: %s names one two\n", program));
}

TEST(without_bpf_a_program_that_runs_long_enough_has_its_command_line)
{
	require_root();
	const char *path = fresh_recording_path(), *program = built_path("workloads/processes");
	run_ok("%s spperf record -o %s -- env A=1 %s names one two three four five six",
	       built_path("workloads/without_bpf"), path, program);
	assert_string_equal(json_text_at(processes_of(path), "functions.0.command_line"),
	                    text_of("%s names one two three four five six", program));
}

TEST(no_command_lines_keeps_the_arguments_out_of_the_recording_and_the_messages)
{
	require_root();
	const char *path = fresh_recording_path();
	struct outcome outcome = run_ok("spperf record --no-command-lines -o %s -- env PASSWORD=hunter2 %s names one",
	                                path, built_path("workloads/processes"));
	assert_lacks(outcome.err, "hunter2");
	assert_string_equal(json_text_at(info_of(path), "target"), "env");
	assert_contains(thread_command_lines(path), "\nenv: \n");
	assert_contains(thread_command_lines(path), "\none: \n");
	yajl_val report = processes_of(path);
	assert_string_equal(json_text_at(report, "functions.0.name"), "processes");
	assert_null(json_lookup(report, "functions.0.command_line"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_brief_program_has_its_own_command_line),
		cmocka_unit_test(a_running_process_without_a_main_thread_has_its_command_line_in_a_later_file),
		cmocka_unit_test(every_thread_has_the_command_line_of_its_process),
		cmocka_unit_test(without_bpf_a_program_that_runs_long_enough_has_its_command_line),
		cmocka_unit_test(no_command_lines_keeps_the_arguments_out_of_the_recording_and_the_messages),
	};
	return RUN_TESTS(tests);
}
