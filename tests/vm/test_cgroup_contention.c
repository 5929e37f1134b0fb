/* Makes the checks of tests/e2e/test_contention.c on a process that is already running in a cgroup. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/contention.h"

#define CGROUP "/sys/fs/cgroup/contended"
#define CPUS_PER_DRAINING_THREAD 8

TEST(every_event_source_counts_exactly_in_a_cgroup)
{
	struct child target = start_workload("contended later");
	run_ok("mkdir " CGROUP " && echo %d >" CGROUP "/cgroup.procs", target.pid);
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "%s --cgroup " CGROUP, every_source());
	size_t draining_count = count_parts(run_ok("cat /proc/%d/task/*/comm", recorder.pid).out, "spperf-drain");
	const char *out = stop(&target, SIGUSR1).out;
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	run_ok("rmdir " CGROUP);

	assert_int_equal(draining_count, (sysconf(_SC_NPROCESSORS_ONLN) - 1) / CPUS_PER_DRAINING_THREAD + 1);
	check_contended_counts(path, out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_event_source_counts_exactly_in_a_cgroup),
	};
	return RUN_TESTS(tests);
}
