/* "Wrote FILE" is true, whatever is done to the file while it is being written. */
#include "tests/support/stalls.h"

struct meddling {
	struct stalls stalls;
	struct outcome outcome;
};

/* Runs a shell command in the recordings' folder between two spans of the target, and then ends the target. */
static struct meddling meddle(const char *options, const char *file, const char *command)
{
	struct stalls stalls = stalls_start();
	struct child recorder =
		start_recording(stalls_path(&stalls, "out/r.data"), "%s -p %d", options, stalls.child.pid);
	stalls_order(&stalls, "job 30");
	run_ok("cd %s; for i in $(seq 600); do test -s %s && break; sleep 0.05; done; %s", stalls.folder, file,
	       command);
	stalls_order(&stalls, "job 31");
	stalls_order(&stalls, "quit");
	return (struct meddling){ stalls, finish(&recorder) };
}

static void assert_whole_at(const struct meddling *meddling, const char *path, int status)
{
	assert_contains(meddling->outcome.err, text_of("Wrote %s (", path));
	assert_int_equal(meddling->outcome.status, status);
	assert_true(json_bool_at(info_of(path), "ended_cleanly"));
	assert_int_equal(span_figure(path, "job", "count"), 2);
}

TEST(a_file_whose_folder_was_removed_is_written_anew)
{
	struct meddling meddling = meddle("", "out/r.data", "rm -r out");
	assert_contains(meddling.outcome.err, "was removed or replaced");
	assert_whole_at(&meddling, stalls_path(&meddling.stalls, "out/r.data"), 0);
}

TEST(a_renamed_file_is_reported_under_its_new_name)
{
	struct meddling meddling = meddle("", "out/r.data", "mv out elsewhere");
	assert_whole_at(&meddling, stalls_path(&meddling.stalls, "elsewhere/r.data"), 1);
	assert_lacks(meddling.outcome.err, text_of("Wrote %s", stalls_path(&meddling.stalls, "out/r.data")));
}

TEST(a_replaced_file_is_written_beside_the_one_that_took_its_place)
{
	struct meddling meddling = meddle("", "out/r.data", "echo other > new; mv new out/r.data");
	assert_whole_at(&meddling, stalls_path(&meddling.stalls, "out/r.data.rescued"), 1);
	assert_string_equal(read_whole_file(stalls_path(&meddling.stalls, "out/r.data"), NULL), "other\n");
}

TEST(a_recording_whose_folder_cannot_be_made_again_goes_to_the_temporary_folder)
{
	const char *const ways[][2] = { { "", "out/r.data" }, { "--flight 1m", "out" } };
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		const char *folder = scratch_path(text_of("temporary-%zu", i));
		setenv("TMPDIR", folder, 1);
		struct meddling meddling = meddle(ways[i][0], ways[i][1], "rm -r out; touch out");
		unsetenv("TMPDIR");
		assert_whole_at(&meddling, run_ok("printf %%s %s/*", folder).out, 1);
	}
}

TEST(a_truncated_file_is_not_reported_as_written)
{
	const char *const ways[][2] = { { "", "out/r.data" }, { "--rotate 1h", "out/r.0001.data" } };
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		struct meddling meddling = meddle(ways[i][0], ways[i][1], text_of(": > %s", ways[i][1]));
		assert_contains(meddling.outcome.err, "another program changed");
		assert_lacks(meddling.outcome.err, "Wrote");
		assert_int_equal(meddling.outcome.status, 1);
	}
}

TEST(a_rotated_file_is_written_anew_if_it_was_removed_and_followed_if_it_was_moved)
{
	struct meddling removed = meddle("--rotate 1h", "out/r.0001.data", "rm -r out");
	assert_whole_at(&removed, stalls_path(&removed.stalls, "out/r.0001.data"), 0);
	struct meddling moved = meddle("--rotate 1h", "out/r.0001.data", "mv out/r.0001.data saved");
	assert_whole_at(&moved, stalls_path(&moved.stalls, "saved"), 0);
}

TEST(a_failure_to_flush_the_file_is_reported)
{
	require_root();
	const char *const ways[] = { "", "--rotate 1h", "--flight 1m" };
	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		struct outcome outcome = run("TMPDIR=%s %s spperf record %s -o %s -- true", scratch_path("unflushed"),
		                             built_path("workloads/failing_fsync"), ways[i], fresh_recording_path());
		assert_contains(outcome.err, "input/output error");
		assert_lacks(outcome.err, "Wrote");
		assert_int_equal(outcome.status, 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_whose_folder_was_removed_is_written_anew),
		cmocka_unit_test(a_renamed_file_is_reported_under_its_new_name),
		cmocka_unit_test(a_replaced_file_is_written_beside_the_one_that_took_its_place),
		cmocka_unit_test(a_recording_whose_folder_cannot_be_made_again_goes_to_the_temporary_folder),
		cmocka_unit_test(a_truncated_file_is_not_reported_as_written),
		cmocka_unit_test(a_rotated_file_is_written_anew_if_it_was_removed_and_followed_if_it_was_moved),
		cmocka_unit_test(a_failure_to_flush_the_file_is_reported),
	};
	return RUN_TESTS(tests);
}
