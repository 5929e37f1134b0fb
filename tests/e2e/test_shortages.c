/*
 * Tests that a recorder which runs out of memory or file descriptors reports that, leaves a readable recording, and
 * still waits for the command that it launched.
 */
#include "tests/support/stalls.h"

#define MULTIPLY built_path("workloads/multiply")

/*
 * A recording of a command that waits until the file `go` exists, so that the test can lower the recorder's limits
 * after it has attached. The command creates the file `done` as its last step.
 */
struct limited_run {
	struct child recorder;
	const char *path;
	const char *go;
	const char *done;
};

static struct limited_run start_run(const char *options, const char *command)
{
	struct limited_run run = { .path = fresh_recording_path() };
	run.go = text_of("%s.go", run.path);
	run.done = text_of("%s.done", run.path);
	run.recorder = start_recording(run.path,
	                               "%s -- sh -c 'while ! test -e %s; do sleep 0.02; done; %s; sleep 0.5; touch %s'",
	                               options, run.go, command, run.done);
	return run;
}

static struct outcome finish_run(const struct limited_run *run)
{
	write_whole_file(run->go, "", 0);
	struct outcome outcome = finish(&run->recorder);
	assert_int_equal(access(run->done, F_OK), 0);
	return outcome;
}

/* Sets the recorder's RLIMIT_DATA to its current data size plus `more_bytes`, which may be negative. */
static void limit_memory(const struct limited_run *run, long more_bytes)
{
	const char *size = run_ok("awk '/^VmData/ { print $2 }' /proc/%d/status", run->recorder.pid).out;
	run_ok("prlimit --pid %d --data=%ld:", run->recorder.pid, strtol(size, NULL, 10) * 1024 + more_bytes);
}

static struct outcome run_out_of_memory(const char *options, long more_bytes)
{
	struct limited_run run = start_run(text_of("-F 4000 %s", options), text_of("%s stacks 1500", MULTIPLY));
	/* After this delay, the recorder has symbolized the C library and written its first samples to the file. */
	sleep_ms(1500);
	limit_memory(&run, more_bytes);
	struct outcome outcome = finish_run(&run);
	assert_contains(outcome.err, "out of memory");
	assert_lacks(outcome.err, "nothing lost");
	assert_int_equal(outcome.status, 1);
	info_of(run.path);
	return outcome;
}

TEST(a_recorder_out_of_memory_finishes_its_file_with_its_reserve)
{
	assert_contains(run_out_of_memory("", 1 << 20).err, "Wrote ");
}

TEST(a_flight_recorder_out_of_memory_saves_its_window)
{
	assert_contains(run_out_of_memory("--flight 1m", 1 << 20).err, "Wrote ");
}

TEST(a_recorder_whose_reserve_does_not_help_still_waits_for_its_command)
{
	/* Now and then the heap has enough free chunks to finish the file, and the run does not reach this case. */
	const char *expected = "the recording ends with what was written so far", *err = "";
	for (int try = 0; try < 5 && !strstr(err, expected); try++)
		err = run_out_of_memory("", -(24 << 20)).err;
	assert_contains(err, expected);
}

TEST(under_any_limit_on_address_space_a_launched_command_is_waited_for)
{
	require_root();
	for (unsigned limit_mib = 100; limit_mib <= 300; limit_mib += 25) {
		const char *path = fresh_recording_path();
		struct outcome outcome =
			run("ulimit -v %u; spperf record -o %s -- sh -c 'echo began; %s names 20000; echo ended'",
		            limit_mib << 10, path, MULTIPLY);
		assert_in_range(outcome.status, 0, 1);
		if (outcome.status)
			assert_contains(outcome.err, "spperf: ");
		if (!strstr(outcome.out, "began"))
			continue;
		assert_contains(outcome.out, "ended");
		info_of(path);
	}
}

TEST(a_recorder_out_of_descriptors_says_so)
{
	struct limited_run run = start_run("", text_of("%s 200", built_path("workloads/split")));
	run_ok("prlimit --pid %d --nofile=8:8", run.recorder.pid);
	struct outcome outcome = finish_run(&run);
	assert_contains(outcome.err, "ran out of file descriptors");
	assert_contains(outcome.err, "ulimit -n");
	assert_lacks(outcome.err, "nothing lost");
}

TEST(mapped_files_and_rotated_files_still_open_at_the_soft_descriptor_limit)
{
	struct limited_run run =
		start_run("--rotate 200ms --keep 1000", text_of("%s 500", built_path("workloads/split")));
	run_ok("prlimit --pid %d --nofile=8:", run.recorder.pid);
	assert_int_equal(finish_run(&run).status, 0);
	const char *files = text_of("%.*s.*.data", (int)(strlen(run.path) - strlen(".data")), run.path);
	assert_share(folded(files, ""), "^split;.*heavy", ";main;", 0.99);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_recorder_out_of_memory_finishes_its_file_with_its_reserve),
		cmocka_unit_test(a_flight_recorder_out_of_memory_saves_its_window),
		cmocka_unit_test(a_recorder_whose_reserve_does_not_help_still_waits_for_its_command),
		cmocka_unit_test(under_any_limit_on_address_space_a_launched_command_is_waited_for),
		cmocka_unit_test(a_recorder_out_of_descriptors_says_so),
		cmocka_unit_test(mapped_files_and_rotated_files_still_open_at_the_soft_descriptor_limit),
	};
	return RUN_TESTS(tests);
}
