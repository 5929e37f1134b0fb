/* Tests the check of CPU time, and the reasons for having no samples, on cgroups and on the whole machine. */
#include <signal.h>

#include "tests/support/cpu_time.h"
#include "tests/support/profile.h"

#define CGROUP "/sys/fs/cgroup/timed"

static const char *messages_of(const char *variables, const char *arguments)
{
	return run_ok("env %s spperf record -F 99 -o %s %s", variables, fresh_recording_path(), arguments).err;
}

static void move_to(const char *cgroup, const struct child *process)
{
	run_ok("echo %d >%s/cgroup.procs", process->pid, cgroup);
}

TEST(a_process_that_the_sampler_misses_is_named_among_all_on_the_machine)
{
	struct child target = start_workload("split 60000");
	const char *deaf = text_of("PRETEND_DEAF=1 LD_PRELOAD=%s", built_path("workloads/pretend.so"));
	assert_contains(messages_of(deaf, "-a -e cpu-clock -d 1500ms"),
	                text_of("process %d (split) add up to 0 ns", target.pid));
	stop(&target, SIGKILL);
}

TEST(time_outside_the_cgroup_is_no_difference)
{
	run_ok("mkdir -p " CGROUP);
	struct child target = start_workload("split 60000");
	struct child recorder = start_recording(fresh_recording_path(), "-F 299 --cgroup " CGROUP);
	await_cpu_time(&target, 500);
	move_to(CGROUP, &target);
	await_cpu_time(&target, 300);
	move_to("/sys/fs/cgroup", &target);
	await_cpu_time(&target, 500);
	assert_lacks(stop(&recorder, SIGINT).err, "CPU time is off");
	stop(&target, SIGKILL);
}

TEST(a_frozen_cgroup_is_not_called_idle)
{
	run_ok("mkdir -p " CGROUP);
	struct child target = start_workload("split 60000");
	move_to(CGROUP, &target);
	run_ok("cd " CGROUP " && echo 1 >cgroup.freeze && until grep -q 'frozen 1' cgroup.events; do :; done");
	assert_contains(messages_of("", "-d 100ms --cgroup " CGROUP), "is in a frozen cgroup");
	stop(&target, SIGKILL);
	run_ok("rmdir " CGROUP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_process_that_the_sampler_misses_is_named_among_all_on_the_machine),
		cmocka_unit_test(time_outside_the_cgroup_is_no_difference),
		cmocka_unit_test(a_frozen_cgroup_is_not_called_idle),
	};
	return RUN_TESTS(tests);
}
