/* A target's call frame information cannot exhaust the recorder's memory. */
#include "tests/support/probed.h"

TEST(cfi_that_asks_for_huge_rows_is_ignored)
{
	const char *program = build_probed("damaged_cfi", "cc", "damaged_cfi.c", "");
	const char *path = fresh_recording_path();
	assert_between(run_ok("spperf record -o %s -- %s", path, program).peak_bytes, 0, 400 << 20);
	/* The unwinder falls back to inferring the rules. */
	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "main;huge_register_number") > 0);
	assert_true(weight_of(stacks, "main;many_remembered_rows") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cfi_that_asks_for_huge_rows_is_ignored),
	};
	return RUN_TESTS(tests);
}
