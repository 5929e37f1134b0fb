/*
 * Every event source counts exactly, even while its BPF programs are preempted and the target's threads migrate between
 * CPUs. The virtual machines of `make test-vm` run this test too.
 */
#include "tests/support/contention.h"

TEST(every_source_counts_exactly_in_a_launched_command)
{
	require_root();
	const char *path = fresh_recording_path();
	const char *command = built_path("workloads/contended");
	check_contended_counts(path, run_ok("spperf record -o %s %s -- %s now", path, every_source(), command).out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_source_counts_exactly_in_a_launched_command),
	};
	return RUN_TESTS(tests);
}
