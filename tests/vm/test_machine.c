/* Tests that need a machine to themselves, because they record all of it or change its CPUs, cgroups and sysctls. */
#include <signal.h>

#include "tests/support/profile.h"

#define SPLIT built_path("workloads/split")
#define SYSCTL "/proc/sys/kernel/"

TEST(the_whole_machine_is_recorded_except_spperf)
{
	struct child early = start_workload("split");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-F 199 -a");
	run_ok("%s 300 callback", built_path("workloads/stacks"));
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	stop(&early, SIGKILL);

	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "^split;_start;.*;main;heavy") > 0);
	assert_true(weight_of(stacks, "^stacks;_start;.*;in_callback") > 0);
	assert_true(weight_of(stacks, "^(spperf|swapper)") == 0);
}

TEST(a_cgroup_is_recorded_with_its_descendants_and_nothing_else)
{
	run_ok("mkdir -p /sys/fs/cgroup/service/worker");
	struct child outsider = start_workload("split");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-F 199 --cgroup /sys/fs/cgroup/service");
	run_ok("echo $$ >/sys/fs/cgroup/service/worker/cgroup.procs && exec %s 300 callback",
	       built_path("workloads/stacks"));
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	stop(&outsider, SIGKILL);

	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "^stacks;_start;.*;in_callback") > 0);
	assert_true(weight_of(stacks, "^split") == 0);
}

static void set_second_cpu(bool online)
{
	run_ok("echo %d >/sys/devices/system/cpu/cpu1/online", online);
}

/*
 * The workload starts on the CPU that has just come online, so the records of its mappings must arrive from that CPU
 * too.
 */
static void check_second_cpu_is_sampled(bool online_at_start)
{
	set_second_cpu(online_at_start);
	const char *path = fresh_recording_path(), *go = scratch_path(text_of("go-%d", online_at_start));
	run_ok("mkfifo %s", go);
	struct child recorder = start_recording(path, "-F 199 -- sh -c 'read line <%s; taskset 2 %s 1000'", go, SPLIT);
	set_second_cpu(false);
	set_second_cpu(true);
	await_output(&recorder, "CPU 1 came online");
	run_ok("echo >%s", go);
	assert_int_equal(finish(&recorder).status, 0);
	assert_share(folded(path, ""), "^split.*;heavy", "^split;_start;.*;main;heavy", 1);
}

TEST(a_cpu_that_comes_back_online_is_sampled_again)
{
	check_second_cpu_is_sampled(true);
}

TEST(a_cpu_that_was_offline_at_the_start_is_sampled)
{
	check_second_cpu_is_sampled(false);
}

TEST(throttling_is_counted_and_reported)
{
	struct child target = start_workload("split");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-p %d", target.pid);
	/*
	 * The kernel accepts a new maximum sample rate only while perf_cpu_time_max_percent lets it lower that rate by
	 * itself.
	 */
	run_ok("cd " SYSCTL " && echo 99 >perf_cpu_time_max_percent && echo 100 >perf_event_max_sample_rate");
	sleep_ms(500);
	struct outcome outcome = stop(&recorder, SIGINT);
	run_ok("cd " SYSCTL " && echo 100000 >perf_event_max_sample_rate && echo 0 >perf_cpu_time_max_percent");
	stop(&target, SIGKILL);

	assert_contains(outcome.err, "throttled");
	assert_true(json_integer_at(info_of(path), "throttles") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_whole_machine_is_recorded_except_spperf),
		cmocka_unit_test(a_cgroup_is_recorded_with_its_descendants_and_nothing_else),
		cmocka_unit_test(a_cpu_that_comes_back_online_is_sampled_again),
		cmocka_unit_test(a_cpu_that_was_offline_at_the_start_is_sampled),
		cmocka_unit_test(throttling_is_counted_and_reported),
	};
	return RUN_TESTS(tests);
}
