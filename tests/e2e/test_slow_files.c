/*
 * Tests mapped files that the recorder is slow to open or read. One thread of the target runs in a slow copy of the
 * program, and another thread runs in the original. The rings hold less than a second of samples, so a draining thread
 * that waited for the slow file would lose samples.
 */
#include "tests/support/profile.h"
#include "tests/support/slow_mount.h"

#define PROGRAM built_path("workloads/two_files")
#define OPTIONS "-F 499 --buffer-size 1M"

static struct slow_mount *mount;

struct result {
	const char *messages;
	const char *stacks;
};

static int stop_mount(__attribute__((unused)) void **state)
{
	if (mount)
		slow_mount_stop(TAKE(mount));
	return 0;
}

/*
 * Records the workload with `copy` as its slow file. Checks that the thread in the original file has all of its
 * samples, with complete stacks, whatever happens to the copy.
 */
static struct result record_copy(const char *copy, unsigned duration_ms, const char *extra)
{
	const char *path = fresh_recording_path();
	const char *err =
		run_ok("spperf record " OPTIONS " -o %s -- %s %s %u %s", path, PROGRAM, copy, duration_ms, extra).err;
	struct result result = { without_kernel_drops(err), folded(path, "") };
	assert_lacks(result.messages, "samples were lost");
	assert_true(json_bool_at(info_of(path), "ended_cleanly"));
	assert_between(weight_of(result.stacks, ";main;in_original;keep_calling;spin") / (duration_ms * 0.499), 0.7,
	               1.5);
	return result;
}

static struct result record_slow_mount(struct slow_mount_options options, unsigned duration_ms)
{
	require_root();
	mount = slow_mount_start(options);
	struct result result = record_copy(slow_mount_path(mount), duration_ms, "");
	assert_true(slow_mount_delayed_count(mount) > 0);
	return result;
}

/* Returns mount options that delay reading the page in the middle of the named ELF section. */
static struct slow_mount_options delaying_section(const char *name, uint32_t delay_ms)
{
	const char *line = run_ok("readelf -SW %s | sed -n 's/.* %s  *[A-Z]*  *[0-9a-f]* //p'", PROGRAM, name).out;
	char *rest;
	uint64_t offset = strtoull(line, &rest, 16), size_bytes = strtoull(rest, NULL, 16);
	assert_true(size_bytes > 0);
	return (struct slow_mount_options){ .source = PROGRAM,
		                            .from_offset = offset + size_bytes / 2,
		                            .to_offset = offset + size_bytes / 2 + 1,
		                            .delay_ms = delay_ms };
}

static void assert_stacks_in_copy_are_complete(struct result result)
{
	assert_contains(result.messages, "nothing lost");
	assert_lacks(result.messages, "slow to open");
	assert_true(weight_of(result.stacks, ";start_thread;in_copy;keep_calling;spin") >
	            0.7 * weight_of(result.stacks, ";in_original"));
	assert_true(percent_of(result.stacks, "\\[truncated\\]") < 1);
}

static void assert_stacks_in_copy_are_truncated(struct result result)
{
	assert_contains(result.messages, "/slow was slow to open or read, so some stacks are truncated");
	assert_true(weight_of(result.stacks, ";\\[truncated\\];(slow\\+0x|spin)") >
	            0.7 * weight_of(result.stacks, ";in_original"));
}

TEST(stacks_wait_for_a_file_that_opens_late)
{
	assert_stacks_in_copy_are_complete(
		record_slow_mount((struct slow_mount_options){ PROGRAM, true, .delay_ms = 500 }, 800));
}

TEST(stacks_wait_for_a_lease_to_end)
{
	require_root();
	run_ok("cp %s %s", PROGRAM, scratch_path("leased"));
	assert_stacks_in_copy_are_complete(record_copy(scratch_path("leased"), 600, "lease"));
}

TEST(stacks_wait_for_unwind_data_that_is_read_late)
{
	assert_stacks_in_copy_are_complete(record_slow_mount(delaying_section(".eh_frame", 500), 800));
}

TEST(a_file_that_never_opens_truncates_only_its_own_stacks_and_is_reported)
{
	struct result result =
		record_slow_mount((struct slow_mount_options){ PROGRAM, true, .delay_ms = UNTIL_STOPPED }, 2500);
	assert_stacks_in_copy_are_truncated(result);
	assert_contains(result.messages, "/slow had not opened by the end");
	assert_lacks(result.messages, "nothing lost");
}

TEST(unwind_data_that_never_arrives_truncates_only_that_file_s_stacks)
{
	assert_stacks_in_copy_are_truncated(record_slow_mount(delaying_section(".eh_frame", UNTIL_STOPPED), 1500));
}

TEST(symbols_that_never_arrive_leave_only_that_file_unsymbolized)
{
	struct result result = record_slow_mount(delaying_section(".debug_info", UNTIL_STOPPED), 500);
	assert_contains(result.messages, "/slow blocked, so some of its code has no names");
	assert_share(result.stacks, ";in_copy;", ";start_thread;in_copy;keep_calling;slow\\+0x", 0.9);
}

TEST(a_file_that_refuses_to_open_is_reported)
{
	struct result result = record_slow_mount((struct slow_mount_options){ PROGRAM, true, .refuses = true }, 500);
	assert_contains(result.messages, "/slow, so its code has no names, and any spans in it are missing");
	assert_lacks(result.messages, "nothing lost");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(stacks_wait_for_a_file_that_opens_late, stop_mount),
		cmocka_unit_test(stacks_wait_for_a_lease_to_end),
		cmocka_unit_test_teardown(stacks_wait_for_unwind_data_that_is_read_late, stop_mount),
		cmocka_unit_test_teardown(a_file_that_never_opens_truncates_only_its_own_stacks_and_is_reported,
		                          stop_mount),
		cmocka_unit_test_teardown(unwind_data_that_never_arrives_truncates_only_that_file_s_stacks, stop_mount),
		cmocka_unit_test_teardown(symbols_that_never_arrive_leave_only_that_file_unsymbolized, stop_mount),
		cmocka_unit_test_teardown(a_file_that_refuses_to_open_is_reported, stop_mount),
	};
	return RUN_TESTS(tests);
}
