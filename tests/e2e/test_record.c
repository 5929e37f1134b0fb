/* The main job of `record`, and its options. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/chunks.h"
#include "tests/support/profile.h"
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

TEST(the_number_of_samples_follows_the_frequency)
{
	assert_between(samples_in(record("-- %s 300", split())), 270, 420);
	assert_between(samples_in(record("-F 200 -- %s 300", split())), 45, 95);
}

TEST(an_unrecorded_copy_contributes_nothing)
{
	struct child target = start_workload("split"), other = start_workload("split");
	const char *path = record("-d 300ms -p %d", target.pid);
	assert_true(weight_of(folded(path, text_of("--pid %d", target.pid)), "heavy") > 0);
	assert_int_equal(
		json_integer_at(json_parse(run_ok("spperf info --json --pid %d %s", target.pid, path).out), "samples"),
		samples_in(path));
	assert_int_equal(run("spperf export -f folded -o - --pid %d %s", other.pid, path).status, 1);
	stop(&target, SIGKILL);
	stop(&other, SIGKILL);
}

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

TEST(a_delay_leaves_the_start_out_and_a_duration_the_end)
{
	const char *path = record("--delay 1s -d 300ms -- sh -c '%s/processes exit; %s 60000 & sleep 1.6; kill $!'",
	                          built_path("workloads"), split());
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
		sleep_ms(100);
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

/* That signal is glibc's own, which gives it a handler in any program that starts a thread. */
static const char *without_ignored_signal_33(const char *status)
{
	const char *field = strstr(status, "SigIgn:");
	if (!field)
		return status;
	char *rest;
	unsigned long long ignored = strtoull(field + strlen("SigIgn:"), &rest, 16) & ~(1ULL << 32);
	return text_of("%.*sSigIgn: %llx%s", (int)(field - status), status, ignored, rest);
}

TEST(a_command_inherits_nothing_of_ours)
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

TEST(an_earlier_file_is_kept_and_missing_folders_are_made)
{
	require_root();
	const char *path = scratch_path("new/folder/out.data");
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

/* What a terminal is sent between the first line of a recording and its summary. */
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
	const char *status = status_during(fresh_recording_path(), text_of("%s 400", split()));
	assert_true(count_parts(status, " lost") >= 3);
	/* Ours, and perhaps the workload's "ready". */
	assert_in_range(count_parts(status, "\n"), 1, 2);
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
		cmocka_unit_test(a_command_inherits_nothing_of_ours),
		cmocka_unit_test(an_earlier_file_is_kept_and_missing_folders_are_made),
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
