/* Runs outside the guests, on what an arm64 one left in $SPPERF_OUTBOX: neither its binaries nor its kernel are here.
 */
#include "tests/support/profile.h"

#define OUTBOX(name) text_of("%s/" name, getenv("SPPERF_OUTBOX"))

TEST(a_recording_from_arm64_reads_as_it_did_there)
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
		cmocka_unit_test(a_recording_from_arm64_reads_as_it_did_there),
		cmocka_unit_test(a_recording_from_arm64_exports_for_speedscope),
	};
	return RUN_TESTS(tests);
}
