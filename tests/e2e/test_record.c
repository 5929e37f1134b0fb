/* The main job of `record`, and its options. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/chunks.h"
#include "tests/support/cpu_time.h"
#include "tests/support/profile.h"
#include "tests/support/terminal.h"
#include "tests/support/transcript.h"

static const char *split(void)
{
	return built_path("workloads/split");
}

static int64_t samples_in(const char *path)
{
	return json_integer_at(info_of(path), "samples");
}

TEST(a_split_of_75_to_25_is_measured_within_3_points)
{
	const char *stacks = folded(record("-- %s 1000", split()), "");
	assert_between(percent_of(stacks, "^split;_start;.*;main;heavy[; ]"), 72, 78);
	assert_between(percent_of(stacks, "^split;_start;.*;main;light[; ]"), 22, 28);
}

/* Records `split`, and returns its samples for each second of CPU time that it really used. */
static double samples_per_cpu_second(const char *options, int cpu_ms)
{
	require_root();
	const char *path = fresh_recording_path();
	const char *out = run_ok("spperf record -o %s %s -- sh -c '%s %d; times'", path, options, split(), cpu_ms).out;
	return (double)samples_in(path) / children_cpu_seconds(out);
}

/*
 * On a shared CPU, chance decides whether a time slice gets one sample more or less. The runs are long enough for that
 * to stay far within the margins.
 */
TEST(the_number_of_samples_follows_the_frequency)
{
	assert_between(samples_per_cpu_second("", 1000), 900, 1100);
	assert_between(samples_per_cpu_second("-F 200", 2000), 170, 230);
}

TEST(an_unrecorded_copy_contributes_nothing)
{
	struct child target = start_workload("split"), other = start_workload("split");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-p %d", target.pid);
	await_cpu_time(&target, 200);
	await_cpu_time(&other, 100);
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	assert_true(weight_of(folded(path, text_of("--pid %d", target.pid)), "heavy") > 0);
	assert_int_equal(
		json_integer_at(json_parse(run_ok("spperf info --json --pid %d %s", target.pid, path).out), "samples"),
		samples_in(path));
	assert_int_equal(run("spperf export -f folded -o - --pid %d %s", other.pid, path).status, 1);
	stop(&target, SIGKILL);
	stop(&other, SIGKILL);
}

/* In this test and the next, each `worker` and `late_child_work` runs for 100 ms of its own CPU clock. */
TEST(several_pids_are_recorded_until_the_last_one_exits)
{
	struct child first = start_workload("processes family"), second = start_workload("processes family");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--no-children -p %d,%d", first.pid, second.pid);
	stop(&first, SIGUSR1);
	stop(&second, SIGUSR1);
	assert_int_equal(finish(&recorder).status, 0);
	assert_between(weight_of(folded(path, text_of("--pid %d", first.pid)), ";worker"), 80, 150);
	assert_between(weight_of(folded(path, text_of("--pid %d", second.pid)), ";worker"), 80, 150);
	assert_lacks(folded(path, ""), "child_work");
}

TEST(present_and_future_children_and_threads_are_recorded)
{
	struct child target = start_workload("processes family");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-p %d", target.pid);
	stop(&target, SIGUSR1);
	assert_int_equal(finish(&recorder).status, 0);
	const char *stacks = folded(path, "");
	assert_between(weight_of(stacks, ";worker"), 80, 150);
	assert_between(weight_of(stacks, ";main;.*late_child_work"), 80, 150);
	assert_true(weight_of(stacks, ";main;.*;child_work") > 0);
}

TEST(a_launched_command_is_recorded_from_its_first_instruction)
{
	/* The loader's first page fault comes before it has run more than a few instructions. */
	const char *stacks = folded(record("-e page-faults/1 -- %s 0", split()), "--profile page-faults");
	assert_true(weight_of(stacks, "^split;(_start|ld-linux[^;]*) ") >= 1);
	assert_lacks(stacks, "spperf");
}

/*
 * Records a command that runs `worker` and then `split`, which keeps running after the duration. Returns false if the
 * machine was so busy that the delay was over before `split` had started.
 */
static bool record_after_delay(const char *path, int delay_seconds)
{
	struct child recorder = start_recording(path, "--delay %ds -d 300ms -- sh -c '%s exit; exec %s >&2'",
	                                        delay_seconds, built_path("workloads/processes"), split());
	await_output(&recorder, "the recording is over");
	const char *messages = stop(&recorder, SIGTERM).err, *ready = strstr(messages, "ready\n");
	return ready && ready < strstr(messages, "Recording ");
}

TEST(a_delay_leaves_the_start_out_and_a_duration_the_end)
{
	const char *path = fresh_recording_path();
	for (int delay_seconds = 1; !record_after_delay(path, delay_seconds); delay_seconds *= 2)
		assert_true(delay_seconds < 16);
	const char *stacks = folded(path, "");
	assert_lacks(stacks, "worker");
	assert_contains(stacks, "heavy");
	assert_true(json_number_at(info_of(path), "duration_ns") >= 300e6);
}

TEST(each_ending_signal_gives_a_whole_recording)
{
	struct child target = start_workload("split");
	const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		const char *path = fresh_recording_path();
		struct child recorder = start_recording(path, "-p %d", target.pid);
		await_cpu_time(&target, 50);
		struct outcome outcome = stop(&recorder, signals[i]);
		assert_int_equal(outcome.status, 0);
		assert_contains(outcome.err, "with complete stacks");
		assert_contains(outcome.err, text_of("Next: spperf export %s", path));
		assert_true(json_bool_at(info_of(path), "ended_cleanly"));
		assert_contains(folded(path, ""), ";main;");
	}
	assert_int_equal(stop(&target, SIGKILL).status, 128 + SIGKILL);
}

TEST(a_signal_to_spperf_is_passed_on_to_its_command)
{
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-- %s", split());
	assert_int_equal(stop(&recorder, SIGTERM).status, 128 + SIGTERM);
	assert_true(json_bool_at(info_of(path), "ended_cleanly"));
}

/*
 * Removes signal 33 from the ignored signals in /proc/PID/status. glibc reserves it, and installs a handler for it in
 * any program that starts a thread.
 */
static const char *without_ignored_signal_33(const char *status)
{
	const char *field = strstr(status, "SigIgn:");
	if (!field)
		return status;
	char *rest;
	unsigned long long ignored = strtoull(field + strlen("SigIgn:"), &rest, 16) & ~(1ULL << 32);
	return text_of("%.*sSigIgn: %llx%s", (int)(field - status), status, ignored, rest);
}

TEST(a_command_inherits_no_signal_state_limit_or_descriptor_from_spperf)
{
	require_root();
	const char *const probes[] = { "grep -hE '^(Sig(Blk|Ign)|Max open)' /proc/self/status /proc/self/limits",
		                       "ls /proc/self/fd" };
	for (size_t i = 0; i < COUNT_OF(probes); i++) {
		const char *alone = run_ok("ulimit -S -n 900; %s", probes[i]).out;
		const char *recorded =
			run_ok("ulimit -S -n 900; spperf record -o %s -- %s", fresh_recording_path(), probes[i]).out;
		assert_string_equal(without_ignored_signal_33(recorded), without_ignored_signal_33(alone));
	}
}

TEST(an_existing_file_is_kept_and_missing_directories_are_created)
{
	require_root();
	const char *path = scratch_path("new/directory/out.data");
	run_ok("spperf record -o %s -- %s 50", path, split());
	run_ok("spperf record -o %s -- true", path);
	assert_contains(folded(text_of("%s.old", path), ""), "heavy");
	assert_lacks(folded(path, ""), "heavy");
	struct stat status;
	assert_int_equal(stat(path, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

TEST(a_recording_can_go_into_a_pipe_and_the_command_s_output_stays_out_of_it)
{
	require_root();
	struct outcome outcome = run_ok("spperf record -o - -- %s 50 | spperf export - -f folded -o -", split());
	assert_contains(outcome.out, "heavy");
	assert_contains(outcome.err, "ready\n");
	assert_lacks(without_kernel_drops(outcome.err), "warning");
}

TEST(after_a_duration_the_recording_is_whole_and_the_command_is_waited_for)
{
	require_root();
	const char *pipe = scratch_path("pipe");
	run_ok("mkfifo %s", pipe);
	struct child recorder = start("spperf record -d 50ms -o - -- sleep 60 >%s", pipe);
	assert_true(json_bool_at(json_parse(run_ok("timeout 30 spperf info --json - <%s", pipe).out), "ended_cleanly"));
	await_output(&recorder, "the recording is over, but sleep (pid ");
	struct outcome outcome = stop(&recorder, SIGTERM);
	assert_contains(outcome.err, "stops after 50.0 ms, and then waits for the command");
	assert_int_equal(outcome.status, 128 + SIGTERM);
}

TEST(stack_bytes_never_reach_the_disk)
{
	size_t size_bytes;
	const char *file = read_whole_file(record("-- %s secret", built_path("workloads/processes")), &size_bytes);
	AUTO_ARRAY(uint8_t) bytes = NULL;
	memcpy(arraddnptr(bytes, size_bytes), file, size_bytes);
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(bytes);
	bool has_name = false;
	FOR_EACH(chunk, chunks) {
		assert_null(memmem(chunk->plain, arrlenu(chunk->plain), "hunter2", strlen("hunter2")));
		has_name |= memmem(chunk->plain, arrlenu(chunk->plain), "keep_secret", strlen("keep_secret")) != NULL;
	}
	assert_true(has_name);
}

TEST(kernel_frames_have_names_and_no_addresses)
{
	const char *path = record("-- dd if=/dev/zero of=/dev/null bs=1M count=5000");
	assert_true(percent_of(folded(path, ""), "read_\\[k\\]") > 50);
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open(&path, 1, &recording));
	const struct catalog *catalog = recording_catalog(recording);
	for (location_id id = 0; id < catalog_count(catalog, TABLE_LOCATIONS); id++)
		assert_true(catalog_location(catalog, id)->address < UINT64_C(1) << 48);
}

/* Returns what spperf writes to a terminal between the "Recording" line and the summary. */
static const char *status_during(const char *path, const char *command)
{
	require_root();
	require_program("script");
	const char *screen = run_ok("TERM=xterm script -qec 'spperf record -o %s -- %s' /dev/null", path, command).out;
	const char *start = strstr(screen, "Recording "), *end = strstr(screen, "Recorded ");
	assert_true(start && end > start);
	return text_of("%.*s", (int)(end - start), start);
}

TEST(a_terminal_gets_one_live_status_line)
{
	require_root();
	struct terminal terminal =
		terminal_start(200, "exec spperf record -o %s -- %s >/dev/null", fresh_recording_path(), split());
	terminal_await(&terminal, "Recording ");
	terminal_await(&terminal, "\n");
	for (int update = 0; update < 3; update++)
		assert_lacks(terminal_await(&terminal, " lost"), "\n");
	terminal_type(&terminal, "\003");
	/* Ctrl-C reaches the command too. If the recorder is the quicker to stop, a notice says so on a line of its
	 * own. */
	const char *last = terminal_await(&terminal, "Recorded ");
	assert_int_equal(count_parts(last, "\n"), count_parts(last, "the command was still running"));
	terminal_finish(&terminal);
}

TEST(a_target_that_starts_many_programs_does_not_flood_the_terminal)
{
	const char *path = fresh_recording_path();
	const char *status = status_during(path, "sh -c \"seq 300 | xargs -n 1 true\"");
	assert_between(count_parts(status, " lost"), 1, 1 + json_number_at(info_of(path), "duration_ns") / 50e6);
}

TEST(signals_that_mean_nothing_to_spperf_reach_its_command_and_recording_goes_on)
{
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path,
	                                        "-- env --default-signal sh -c 'trap \"echo quit\" QUIT; trap \"%s 50; "
	                                        "exit 5\" USR2; echo set; while sleep 0.05; do :; done'",
	                                        split());
	await_output(&recorder, "set\n");
	kill(recorder.pid, SIGQUIT);
	await_output(&recorder, "quit\n");
	assert_int_equal(stop(&recorder, SIGUSR2).status, 5);
	assert_contains(folded(path, ""), ";main;heavy");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_split_of_75_to_25_is_measured_within_3_points),
		cmocka_unit_test(the_number_of_samples_follows_the_frequency),
		cmocka_unit_test(an_unrecorded_copy_contributes_nothing),
		cmocka_unit_test(several_pids_are_recorded_until_the_last_one_exits),
		cmocka_unit_test(present_and_future_children_and_threads_are_recorded),
		cmocka_unit_test(a_launched_command_is_recorded_from_its_first_instruction),
		cmocka_unit_test(a_delay_leaves_the_start_out_and_a_duration_the_end),
		cmocka_unit_test(each_ending_signal_gives_a_whole_recording),
		cmocka_unit_test(a_signal_to_spperf_is_passed_on_to_its_command),
		cmocka_unit_test(a_command_inherits_no_signal_state_limit_or_descriptor_from_spperf),
		cmocka_unit_test(an_existing_file_is_kept_and_missing_directories_are_created),
		cmocka_unit_test(a_recording_can_go_into_a_pipe_and_the_command_s_output_stays_out_of_it),
		cmocka_unit_test(after_a_duration_the_recording_is_whole_and_the_command_is_waited_for),
		cmocka_unit_test(stack_bytes_never_reach_the_disk),
		cmocka_unit_test(kernel_frames_have_names_and_no_addresses),
		cmocka_unit_test(a_terminal_gets_one_live_status_line),
		cmocka_unit_test(a_target_that_starts_many_programs_does_not_flood_the_terminal),
		cmocka_unit_test(signals_that_mean_nothing_to_spperf_reach_its_command_and_recording_goes_on),
	};
	return RUN_TESTS(tests);
}
