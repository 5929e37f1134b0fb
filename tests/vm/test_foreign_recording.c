/*
 * Tests reading a recording from another architecture. This program runs on the host, and reads the files that an arm64
 * guest left in $SPPERF_OUTBOX. The host has neither the guest's binaries nor its kernel.
 */
#include "tests/support/profile.h"

#define OUTBOX(name) text_of("%s/" name, getenv("SPPERF_OUTBOX"))

TEST(a_recording_from_arm64_gives_the_same_stacks_as_in_the_guest)
{
	assert_string_equal(json_text_at(info_of(OUTBOX("split.data")), "architecture"), "aarch64");
	const char *stacks = folded(OUTBOX("split.data"), "");
	assert_contains(stacks, ";main;heavy");
	assert_string_equal(stacks, read_whole_file(OUTBOX("split.folded"), NULL));
}

TEST(a_recording_from_arm64_exports_for_speedscope)
{
	yajl_val export = json_parse(run_ok("spperf export %s -o -", OUTBOX("split.data")).out);
	assert_non_null(json_find(export, "shared.frames", "name", "heavy"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_recording_from_arm64_gives_the_same_stacks_as_in_the_guest),
		cmocka_unit_test(a_recording_from_arm64_exports_for_speedscope),
	};
	return RUN_TESTS(tests);
}
