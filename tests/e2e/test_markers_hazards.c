/*
 * Tests that markers do not harm a program wherever they are used, and that they stay switched off in a process that is
 * not recorded.
 */
#include <signal.h>
#include <sys/wait.h>

#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define HAZARDS built_path("workloads/marker_hazards")
#define DATA scratch_path("spans.data")
#define SPAN "span[tag]{"

/*
 * The ring is large enough for all of a scenario's markers, even if thousands of threads keep the recorder from
 * running.
 */
static struct transcript transcribe_scenario(const char *scenario)
{
	struct transcript spans = transcribe(record("-F 99 --buffer-size 128M -- %s %s", HAZARDS, scenario));
	assert_int_equal(spans.lost_events, 0);
	assert_lacks(spans.notices, "missing");
	return spans;
}

TEST(markers_work_where_all_system_calls_or_the_tsc_are_forbidden)
{
	const char *text = transcribe_scenario("restricted 300").text;
	assert_int_equal(count_parts(text, "!unrestricted"), 3);
	assert_int_equal(count_parts(text, SPAN " }"), 3 * 300);
}

TEST(markers_in_a_vfork_child_count_as_its_parent_s_and_disturb_no_thread)
{
	const char *text = transcribe_scenario("vfork 5000").text;
	assert_int_equal(count_parts(text, SPAN), 4 * 5000);
	assert_int_equal(count_parts(text, "}"), 4 * 5000 + 1);
	assert_int_equal(count_parts(text, "!in vfork child"), 2);
}

TEST(a_first_marker_in_a_handler_that_interrupts_the_loader_is_safe)
{
	int children = 200;
	assert_int_equal(count_parts(transcribe_scenario(text_of("loader %d", children)).text, "handler{ }"), children);
}

TEST(no_marker_runs_the_dynamic_loader)
{
	require_root();
	const char *err = run_ok("spperf record -o %s -- env LD_DEBUG=bindings %s every-path", DATA, HAZARDS).err;
	assert_contains(err, "binding file");
	assert_contains(err, "<markers></markers>");
	assert_int_equal(count_parts(transcribe(DATA).text, "copied name[copied name]{ copied{ counter=1 } }"), 2);
}

TEST(no_span_is_lost_with_more_threads_than_buffers_or_thread_table_entries)
{
	int threads = 5000;
	assert_int_equal(count_parts(transcribe_scenario(text_of("threads %d", threads)).text, SPAN), threads * 40);
}

TEST(a_program_that_moves_its_text_is_recorded_whenever_it_does_so)
{
	assert_int_equal(count_parts(transcribe_scenario("moved-text 1000").text, SPAN " }"), 1000);

	struct child target = start_workload("marker_hazards --await moved-text 1000 early");
	struct child recorder = start_recording(DATA, "-F 99 -p %d", target.pid);
	/*
	 * These two processes are not recorded, but the code that each of them moves contains the recorder's
	 * breakpoints.
	 */
	run_ok("%s moved-text 1000", HAZARDS);
	run_ok("%s spans 1000 early", HAZARDS);
	assert_int_equal(stop(&target, SIGUSR1).status, 0);
	finish(&recorder);
	assert_int_equal(count_parts(transcribe(DATA).text, SPAN " }"), 1000);
}

TEST(unrecorded_copies_of_the_program_end_up_with_their_markers_off)
{
	struct child target = start_workload("marker_hazards --await spans 1");
	struct child running = start_workload("marker_hazards --await spans 1");
	struct child recorder = start_recording(DATA, "-F 99 -p %d", target.pid);
	assert_contains(stop(&running, SIGUSR1).out, "active 0");
	assert_contains(run_ok("%s spans 9000", HAZARDS).out, "active 0");
	assert_contains(stop(&target, SIGUSR1).out, "active 1");
	assert_contains(without_kernel_drops(finish(&recorder).err), "1 span, nothing lost");
}

TEST(a_child_that_switches_off_because_the_recorder_is_stopped_is_reported_and_switched_on_again)
{
	struct child target = start_workload("marker_hazards --await forked-spans 9000");
	struct child recorder = start_recording(DATA, "-F 99 -p %d", target.pid);
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	kill(target.pid, SIGUSR1);
	await_output(&target, "active 0");
	const char *err = stop(&recorder, SIGCONT).err;
	assert_int_equal(finish(&target).status, 0);
	assert_contains(err, "did not answer it in time");
	assert_lacks(err, "nothing lost");
	assert_contains(transcribe(DATA).text, "GAP !switched on again");
}

TEST(reloading_the_only_library_with_markers_leaks_nothing)
{
	struct transcript spans = transcribe_command(0, "%s %s 50", built_path("workloads/reloader"),
	                                             built_path("workloads/libmarked.so"));
	assert_string_equal(spans.out, "0\n");
	assert_int_equal(count_parts(spans.text, "!loaded plugin{ } !unloaded"), 50);
}

TEST(a_host_without_markers_loses_only_the_first_brief_load_of_a_plugin_and_the_loss_is_reported)
{
	struct child target = start_workload("reloader %s 10 --await", built_path("workloads/libmarked.so"));
	struct child recorder = start_recording(DATA, "-F 99 -p %d", target.pid);
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	kill(target.pid, SIGUSR1);
	await_output(&target, "done 1");
	kill(recorder.pid, SIGCONT);
	await_output(&recorder, "first markers");
	/* The recorder prints the notice just before it attaches the probes, so give it time to attach them. */
	sleep_ms(1500);
	kill(target.pid, SIGUSR1);
	await_output(&target, "done 2");
	assert_lacks(stop(&recorder, SIGINT).err, "nothing lost");
	stop(&target, SIGKILL);
	assert_int_equal(count_parts(transcribe(DATA).text, "!loaded plugin{ } !unloaded"), 10);
}

TEST(threads_of_a_container_s_first_process_are_told_apart)
{
	/*
	 * The first command makes the recorder probe the file. The second command depends on that, because a program
	 * inside the container cannot see the recorder and so does not wait for it.
	 */
	const char *path =
		record("-F 99 -- sh -c '%s spans 0; unshare -pf %s successive-threads 200 threaded'", HAZARDS, HAZARDS);
	assert_int_equal(count_parts(transcribe(path).text, SPAN " }"), 200);
}

TEST(the_main_thread_keeps_its_name_through_a_fork)
{
	assert_contains(run_ok("spperf export %s -o -", record("-F 99 -- %s daemonize", HAZARDS)).out,
	                "named before the fork");
}

/* Waits until the workload has finished two more rounds. */
static void await_rounds(const struct child *target)
{
	size_t done = count_parts(read_whole_file(target->out_path, NULL), "done");
	await_output(target, text_of("round %zu done", done + 2));
}

TEST(a_stressed_program_neither_crashes_nor_hangs_while_recorders_attach_and_die)
{
	const char *scenario = "torture 200";
	struct child alone = start_workload("marker_hazards %s", scenario);
	await_rounds(&alone);
	assert_contains(stop(&alone, SIGTERM).out, "\n0 crashes, 0 hangs\n");

	struct child target = start_workload("marker_hazards %s", scenario);
	for (int turn = 0; turn < 6; turn++) {
		struct child killed = start_recording(scratch_path("killed.data"), "-F 99 -p %d", target.pid);
		await_rounds(&target);
		struct child stopped = start_recording(DATA, "-F 99 -p %d", target.pid);
		await_rounds(&target);
		stop(&killed, SIGKILL);
		await_rounds(&target);
		assert_int_equal(stop(&stopped, SIGINT).status, 0);
	}
	assert_contains(stop(&target, SIGTERM).out, "\n0 crashes, 0 hangs\n");
	const char *text = transcribe(DATA).text;
	const char *const expected[] = { "handler{",  "malloc{",         "plugin{",
		                         "!unloaded", "!in vfork child", "!unrestricted" };
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		assert_true(count_parts(text, expected[i]) > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(markers_work_where_all_system_calls_or_the_tsc_are_forbidden),
		cmocka_unit_test(markers_in_a_vfork_child_count_as_its_parent_s_and_disturb_no_thread),
		cmocka_unit_test(a_first_marker_in_a_handler_that_interrupts_the_loader_is_safe),
		cmocka_unit_test(no_marker_runs_the_dynamic_loader),
		cmocka_unit_test(no_span_is_lost_with_more_threads_than_buffers_or_thread_table_entries),
		cmocka_unit_test(a_program_that_moves_its_text_is_recorded_whenever_it_does_so),
		cmocka_unit_test(unrecorded_copies_of_the_program_end_up_with_their_markers_off),
		cmocka_unit_test(
			a_child_that_switches_off_because_the_recorder_is_stopped_is_reported_and_switched_on_again),
		cmocka_unit_test(reloading_the_only_library_with_markers_leaks_nothing),
		cmocka_unit_test(
			a_host_without_markers_loses_only_the_first_brief_load_of_a_plugin_and_the_loss_is_reported),
		cmocka_unit_test(threads_of_a_container_s_first_process_are_told_apart),
		cmocka_unit_test(the_main_thread_keeps_its_name_through_a_fork),
		cmocka_unit_test(a_stressed_program_neither_crashes_nor_hangs_while_recorders_attach_and_die),
	};
	return RUN_TESTS(tests);
}
