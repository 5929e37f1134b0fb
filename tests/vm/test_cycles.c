/* Tests sampling with a PMU, on an arm64 program that signs its return addresses (pointer authentication). */
#include "tests/support/profile.h"

TEST(cycles_are_the_default_and_give_complete_stacks)
{
	run_ok("grep -w paca /proc/cpuinfo");
	const char *path = record("-F 299 -- %s 1000", built_path("workloads/split"));
	assert_string_equal(json_text_at(info_of(path), "event"), "cycles");
	assert_share(folded(path, ""), ";heavy", "^split;_start;.*;main;heavy", 1);
	/* test_foreign_recording.c reads these two files on the host. */
	run_ok("cp %s /outbox/split.data && spperf export %s -f folded -o /outbox/split.folded", path, path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cycles_are_the_default_and_give_complete_stacks),
	};
	return RUN_TESTS(tests);
}
