/*
 * Tests the markers of a program that was already running when the recorder attached: with several recorders, with
 * unrecorded copies of the program, under overload, and when markers are misused.
 */
#include <signal.h>
#include <sys/wait.h>

#include "tests/support/exporting.h"
#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define MARKED built_path("workloads/marked")
#define MODULE(name) built_path("workloads/modules/" name)
#define DATA scratch_path("spans.data")
#define OTHER_DATA scratch_path("other.data")
#define PAIR "outer{ inner{ } }"

/* Starts a workload that waits for SIGUSR1 before it emits its markers. */
static struct child start_awaiting(const char *program, const char *arguments)
{
	require_root();
	struct child target = start("%s --await %s", program, arguments);
	await_output(&target, "ready");
	return target;
}

static void run_round(const struct child *target, int round)
{
	kill(target->pid, SIGUSR1);
	await_output(target, text_of("done %d", round));
}

static struct transcript detach(const struct child *recorder, const char *path)
{
	assert_int_equal(stop(recorder, SIGINT).status, 0);
	return transcribe(path);
}

TEST(threads_that_sleep_forever_deliver_their_spans_under_the_name_set_before_attaching)
{
	struct child target = start_awaiting(MARKED, "--buffered ending");
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	run_round(&target, 1);
	assert_string_equal(detach(&recorder, DATA).text, "sleeper{ } leaver{ } " PAIR);
	stop(&target, SIGKILL);
	assert_contains(run_ok("spperf export %s -o -", DATA).out, text_of("named early (%d) spans", target.pid));
}

TEST(recordings_that_overlap_or_follow_each_other_each_have_their_own_spans)
{
	struct child target = start_awaiting(MARKED, "pairs 1000");
	struct child first = start_recording(DATA, "-p %d", target.pid);
	run_round(&target, 1);
	struct child second = start_recording(OTHER_DATA, "-p %d", target.pid);
	run_round(&target, 2);
	assert_int_equal(count_parts(detach(&first, DATA).text, PAIR), 2000);
	run_round(&target, 3);
	assert_int_equal(count_parts(detach(&second, OTHER_DATA).text, PAIR), 2000);

	run_round(&target, 4);
	struct child third = start_recording(DATA, "-p %d", target.pid);
	run_round(&target, 5);
	struct transcript spans = detach(&third, DATA);
	stop(&target, SIGKILL);
	assert_int_equal(count_parts(spans.text, PAIR), 1000);
	assert_int_equal(strlen(spans.text) + 1, 1000 * strlen(PAIR " "));
}

TEST(an_unrecorded_copy_of_the_program_adds_nothing)
{
	struct child target = start_awaiting(MARKED, "pairs 1");
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	run_ok("%s every", MARKED);
	run_round(&target, 1);
	assert_string_equal(detach(&recorder, DATA).text, PAIR);
	stop(&target, SIGKILL);
}

TEST(a_launched_program_waits_for_its_own_recorder_though_another_has_switched_its_markers_on)
{
	struct child target = start_awaiting(MARKED, "pairs 1");
	struct child recorder = start_recording(OTHER_DATA, "-p %d", target.pid);
	struct transcript spans = transcribe_command(0, "%s pairs 1", MARKED);
	assert_string_equal(detach(&recorder, OTHER_DATA).text, "");
	stop(&target, SIGKILL);
	/*
	 * A recorder's slot is its id modulo 64, so the two recorders share a slot in one run out of 64. The program
	 * then cannot tell them apart, and a notice must report the missed markers.
	 */
	if (strcmp(spans.text, PAIR) != 0)
		assert_contains(spans.notices, "first markers");
}

TEST(a_library_loaded_later_is_recorded_from_its_constructor)
{
	struct child target = start_awaiting(MODULE("host"), MODULE("libone.so"));
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	stop(&target, SIGUSR1);
	finish(&recorder);
	assert_string_equal(transcribe(DATA).text, "host{ linked{ one starts{ } one{ innermost{ } } } }");
}

TEST(a_module_that_started_before_it_was_probed_is_named_in_a_notice)
{
	require_root();
	struct child target =
		start("sh -c 'trap \"exec %s pairs 1\" USR1; echo ready; while :; do sleep 0.01; done'", MARKED);
	await_output(&target, "ready");
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	stop(&target, SIGUSR1);
	stop(&recorder, SIGCONT);
	assert_contains(transcribe(DATA).notices, text_of("first markers of %s", MARKED));
}

TEST(a_killed_recorder_leaves_the_markers_off)
{
	struct child target = start_awaiting(MARKED, "every");
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	run_round(&target, 1);
	stop(&recorder, SIGKILL);
	run_round(&target, 2);
	const char *out = stop(&target, SIGKILL).out;
	assert_contains(out, "active 1\ndone 1");
	assert_contains(out, "active 0\ndone 2");
}

/* Runs `rounds` rounds of `pairs` span pairs each. The recorder is stopped during the last round. */
static void check_overload(const char *options, int rounds, int pairs)
{
	struct child target = start_awaiting(MARKED, text_of("%s pairs %d", options, pairs));
	struct child recorder = start_recording(DATA, "-p %d", target.pid);
	for (int round = 1; round < rounds; round++)
		run_round(&target, round);
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	run_round(&target, rounds);
	kill(recorder.pid, SIGCONT);
	struct transcript spans = detach(&recorder, DATA);
	stop(&target, SIGKILL);

	size_t gaps = count_parts(spans.text, "GAP"), delivered = count_parts(spans.text, " ") + 1 - gaps;
	assert_true(gaps > 0);
	/* The end of a scope that began in a gap is dropped, so each gap may hide one more event. */
	assert_between(delivered + spans.lost_events, 4 * rounds * pairs - gaps, 4 * rounds * pairs);
}

TEST(overload_never_blocks_and_every_event_is_delivered_or_counted)
{
	check_overload("", 1, 100000);
	check_overload("--buffered", 2, 500000);
}

TEST(spans_clipped_by_attaching_or_stopping_are_not_measured)
{
	require_root();
	struct child target = start("%s busy", MARKED);
	await_output(&target, "ready");
	run_ok("spperf record -p %d -d 200ms -o %s", target.pid, DATA);
	stop(&target, SIGKILL);
	yajl_val spans = json_parse(run_ok("spperf spans --json %s", DATA).out);
	assert_int_equal(json_length_at(spans, "spans"), 2);
	yajl_val step = json_find(spans, "spans", "name", "step");
	assert_true(json_integer_at(step, "count") > 0);
	assert_true(json_integer_at(step, "p50_ns") >= 299000);
	assert_int_equal(transcribe(DATA).lost_events, 0);
	parse_speedscope(run_ok("spperf export %s -o -", DATA).out);
}

TEST(empty_spans_stay_in_order_while_the_thread_changes_cpu)
{
	const char *text = transcribe_command(0, "%s --buffered ties", MARKED).text;
	assert_int_equal(count_parts(text, PAIR), 1000);
	assert_int_equal(count_parts(text, "move{ outer{"), 40);
	parse_speedscope(run_ok("spperf export %s -o -", DATA).out);
}

TEST(misuse_gives_a_valid_export_and_a_notice_that_names_the_span)
{
	const char *cases[][2] = { { "end", "ended twice" }, { "begin", "never ended" }, { "jump", "jumped over" } };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		transcribe_command(0, "%s misuse %s", MARKED, cases[i][0]);
		struct outcome export = run_ok("spperf export %s -o -", DATA);
		parse_speedscope(export.out);
		assert_contains(export.err, cases[i][1]);
	}
}

TEST(bpftrace_reads_span_begin_and_span_end)
{
	require_program("bpftrace");
	struct child target = start_awaiting(MARKED, "pairs 3");
	struct child tracer =
		start("bpftrace -B none -p %d -e 'usdt:%s:spperf:span_begin { @[str(arg0)] = count(); } "
	              "usdt:%s:spperf:span_end { @ends = count(); } interval:ms:20 { print(\"tracing\"); }'",
	              target.pid, MARKED, MARKED);
	await_output(&tracer, "tracing");
	run_round(&target, 1);
	const char *out = stop(&tracer, SIGINT).out;
	stop(&target, SIGKILL);
	assert_contains(out, "@[outer]: 3");
	assert_contains(out, "@[inner]: 3");
	assert_contains(out, "@ends: 6");
}

/* Reads a program's strace log, and returns whether the program slept at startup to wait for a recorder. */
static bool has_waited(const char *log_path)
{
	const char *log = read_whole_file(log_path, NULL);
	assert_contains(log, "exited with 0");
	return strstr(log, "nanosleep");
}

TEST(a_program_does_not_wait_for_a_recorder_that_has_ended_or_whose_pid_was_reused)
{
	require_root();
	require_program("strace");
	const char *fifo = scratch_path("go"), *log = scratch_path("strace.log");
	run_ok("mkfifo %s", fifo);
	/* With strace -D, the traced program remains a direct child of the recorder. */
	const char *traced = text_of("strace -D -o %s %s pairs 1", log, MARKED);
	const char *const options[] = { "", "--no-children" };
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		struct child recorder = start_recording(DATA, "-d 50ms %s -- sh -c 'cat %s; exec %s' 2>&1 | cat",
		                                        options[i], fifo, traced);
		await_output(&recorder, "runs on");
		run_ok(": >%s", fifo);
		finish(&recorder);
		assert_false(has_waited(log));
	}
	run_ok("SPPERF_RECORDER=%d %s 2>&1 | cat", getpid(), traced);
	assert_false(has_waited(log));
	run_ok("SPPERF_RECORDER=%d:%d:%d %s 2>&1 | cat", getpid(), getppid(), getpid(), traced);
	assert_false(has_waited(log));
	run_ok("SPPERF_RECORDER=%d:%d:%d %s 2>&1 | cat", getpid(), getpid(), getpid(), traced);
	assert_true(has_waited(log));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_that_sleep_forever_deliver_their_spans_under_the_name_set_before_attaching),
		cmocka_unit_test(recordings_that_overlap_or_follow_each_other_each_have_their_own_spans),
		cmocka_unit_test(an_unrecorded_copy_of_the_program_adds_nothing),
		cmocka_unit_test(
			a_launched_program_waits_for_its_own_recorder_though_another_has_switched_its_markers_on),
		cmocka_unit_test(a_library_loaded_later_is_recorded_from_its_constructor),
		cmocka_unit_test(a_module_that_started_before_it_was_probed_is_named_in_a_notice),
		cmocka_unit_test(a_killed_recorder_leaves_the_markers_off),
		cmocka_unit_test(overload_never_blocks_and_every_event_is_delivered_or_counted),
		cmocka_unit_test(spans_clipped_by_attaching_or_stopping_are_not_measured),
		cmocka_unit_test(empty_spans_stay_in_order_while_the_thread_changes_cpu),
		cmocka_unit_test(misuse_gives_a_valid_export_and_a_notice_that_names_the_span),
		cmocka_unit_test(bpftrace_reads_span_begin_and_span_end),
		cmocka_unit_test(a_program_does_not_wait_for_a_recorder_that_has_ended_or_whose_pid_was_reused),
	};
	return RUN_TESTS(tests);
}
