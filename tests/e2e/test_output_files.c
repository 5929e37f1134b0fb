/* When `record` prints "Wrote FILE", that file is complete, whatever was done to it while it was being written. */
#include "tests/support/stalls.h"

struct disturbed_run {
	struct stalls stalls;
	struct outcome outcome;
};

/*
 * Records the target, and runs a shell command in the directory of the recordings between two spans, once `file` exists
 * and is not empty. Then it ends the target.
 */
static struct disturbed_run record_and_disturb(const char *options, const char *file, const char *command)
{
	struct stalls stalls = stalls_start();
	struct child recorder =
		start_recording(stalls_path(&stalls, "out/r.data"), "%s -p %d", options, stalls.child.pid);
	stalls_order(&stalls, "job 30");
	run_ok("cd %s; for i in $(seq 600); do test -s %s && break; sleep 0.05; done; %s", stalls.directory, file,
	       command);
	stalls_order(&stalls, "job 31");
	stalls_order(&stalls, "quit");
	return (struct disturbed_run){ stalls, finish(&recorder) };
}

static void assert_complete_at(const struct disturbed_run *disturbed, const char *path, int status)
{
	assert_contains(disturbed->outcome.err, text_of("Wrote %s (", path));
	assert_int_equal(disturbed->outcome.status, status);
	assert_true(json_bool_at(info_of(path), "ended_cleanly"));
	assert_int_equal(span_figure(path, "job", "count"), 2);
}

TEST(a_file_whose_directory_was_removed_is_written_again)
{
	struct disturbed_run disturbed = record_and_disturb("", "out/r.data", "rm -r out");
	assert_contains(disturbed.outcome.err, "was removed or replaced");
	assert_complete_at(&disturbed, stalls_path(&disturbed.stalls, "out/r.data"), 0);
}

TEST(a_renamed_file_is_reported_under_its_new_name)
{
	struct disturbed_run disturbed = record_and_disturb("", "out/r.data", "mv out elsewhere");
	assert_complete_at(&disturbed, stalls_path(&disturbed.stalls, "elsewhere/r.data"), 1);
	assert_lacks(disturbed.outcome.err, text_of("Wrote %s", stalls_path(&disturbed.stalls, "out/r.data")));
}

TEST(a_recording_whose_file_was_replaced_is_saved_beside_the_replacement)
{
	struct disturbed_run disturbed = record_and_disturb("", "out/r.data", "echo other > new; mv new out/r.data");
	assert_complete_at(&disturbed, stalls_path(&disturbed.stalls, "out/r.data.rescued"), 1);
	assert_string_equal(read_whole_file(stalls_path(&disturbed.stalls, "out/r.data"), NULL), "other\n");
}

TEST(a_recording_whose_directory_cannot_be_made_again_goes_to_the_temporary_directory)
{
	const char *const modes[][2] = { { "", "out/r.data" }, { "--flight 1m", "out" } };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		const char *directory = scratch_path(text_of("temporary-%zu", i));
		setenv("TMPDIR", directory, 1);
		struct disturbed_run disturbed = record_and_disturb(modes[i][0], modes[i][1], "rm -r out; touch out");
		unsetenv("TMPDIR");
		assert_complete_at(&disturbed, run_ok("printf %%s %s/*", directory).out, 1);
	}
}

TEST(a_truncated_file_is_not_reported_as_written)
{
	const char *const modes[][2] = { { "", "out/r.data" }, { "--rotate 1h", "out/r.0001.data" } };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		struct disturbed_run disturbed =
			record_and_disturb(modes[i][0], modes[i][1], text_of(": > %s", modes[i][1]));
		assert_contains(disturbed.outcome.err, "another program changed");
		assert_lacks(disturbed.outcome.err, "Wrote");
		assert_int_equal(disturbed.outcome.status, 1);
	}
}

TEST(a_rotated_file_is_written_again_if_it_was_removed_and_followed_if_it_was_moved)
{
	struct disturbed_run removed = record_and_disturb("--rotate 1h", "out/r.0001.data", "rm -r out");
	assert_complete_at(&removed, stalls_path(&removed.stalls, "out/r.0001.data"), 0);
	struct disturbed_run moved = record_and_disturb("--rotate 1h", "out/r.0001.data", "mv out/r.0001.data saved");
	assert_complete_at(&moved, stalls_path(&moved.stalls, "saved"), 0);
}

TEST(a_failure_to_flush_the_file_is_reported)
{
	require_root();
	const char *const modes[] = { "", "--rotate 1h", "--flight 1m" };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		struct outcome outcome = run("TMPDIR=%s %s spperf record %s -o %s -- true", scratch_path("unflushed"),
		                             built_path("workloads/failing_fsync"), modes[i], fresh_recording_path());
		assert_contains(outcome.err, "input/output error");
		assert_lacks(outcome.err, "Wrote");
		assert_int_equal(outcome.status, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_whose_directory_was_removed_is_written_again),
		cmocka_unit_test(a_renamed_file_is_reported_under_its_new_name),
		cmocka_unit_test(a_recording_whose_file_was_replaced_is_saved_beside_the_replacement),
		cmocka_unit_test(a_recording_whose_directory_cannot_be_made_again_goes_to_the_temporary_directory),
		cmocka_unit_test(a_truncated_file_is_not_reported_as_written),
		cmocka_unit_test(a_rotated_file_is_written_again_if_it_was_removed_and_followed_if_it_was_moved),
		cmocka_unit_test(a_failure_to_flush_the_file_is_reported),
	};
	return RUN_TESTS(tests);
}
