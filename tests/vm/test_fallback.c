/* Tests `doctor` on a stock kernel, Debian's perf_event_paranoid level 3, and -a and --cgroup without BPF. */
#include <linux/capability.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "tests/support/profile.h"

#define SPLIT built_path("workloads/split")
#define PARANOID_SYSCTL "/proc/sys/kernel/perf_event_paranoid"
#define BTF_DIRECTORY "/sys/kernel/btf"
#define ROOT_CGROUP "/sys/fs/cgroup"
#define CGROUP ROOT_CGROUP "/without-bpf"
#define WORK_NS (400 * NS_PER_MS)

/*
 * With this as its first argument, the test program executes its other arguments as root without CAP_SYS_ADMIN. That
 * command still has CAP_BPF and CAP_PERFMON.
 */
#define WITHOUT_ADMIN "without-admin"

TEST(doctor_attaches_every_event_source_on_a_stock_kernel)
{
	assert_contains(run_ok("spperf doctor").out, "ok       BPF             the programs of every event source");
}

TEST(perf_event_paranoid_3_is_named_as_the_reason_for_needing_cap_sys_admin)
{
	const char *before = read_whole_file(PARANOID_SYSCTL, NULL);
	const char *spperf = text_of("/proc/%d/exe " WITHOUT_ADMIN " spperf", getpid());
	run_ok("echo 3 >" PARANOID_SYSCTL);
	const struct outcome outcomes[] = { run("%s doctor", spperf),
		                            run("%s record -o %s -- true", spperf, fresh_recording_path()) };
	write_whole_file(PARANOID_SYSCTL, before, strlen(before));
	for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
		assert_int_equal(outcomes[i].status, 1);
		assert_contains(outcomes[i].err,
		                "perf_event_paranoid is 3, at which this kernel demands CAP_SYS_ADMIN");
		assert_lacks(outcomes[i].out, "seccomp");
	}
}

static int hide_btf(__attribute__((unused)) void **state)
{
	return mount("none", BTF_DIRECTORY, "tmpfs", 0, NULL);
}

static int show_btf(__attribute__((unused)) void **state)
{
	return umount(BTF_DIRECTORY);
}

/*
 * Kills the child once it has used another WORK_NS of CPU time. The time counts from this call, because under emulation
 * just starting a process can take that long.
 */
static void end_after_work(const struct child *child)
{
	clockid_t clock;
	assert_int_equal(clock_getcpuclockid(child->pid, &clock), 0);
	for (uint64_t end_ns = clock_read_ns(clock) + WORK_NS; clock_read_ns(clock) < end_ns;)
		sleep_ms(20);
	stop(child, SIGKILL);
}

/* Runs a copy of the workload in `cgroup`. The copy is called `name`, so that its samples can be told apart. */
static void work_in_cgroup(const char *cgroup, const char *name)
{
	const char *program = scratch_path(name);
	run_ok("cp %s %s", SPLIT, program);
	struct child child = start("sh -c 'echo $$ >%s/cgroup.procs && exec %s'", cgroup, program);
	await_output(&child, "ready");
	end_after_work(&child);
}

TEST(without_bpf_the_whole_machine_is_recorded_except_spperf)
{
	struct child early = start_workload("split");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-F 49 -a");
	end_after_work(&early);
	work_in_cgroup(ROOT_CGROUP, "late");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);

	yajl_val info = info_of(path);
	assert_true(json_bool_at(info, "without_bpf"));
	/* With a PMU, the sampling rate and each sample's weight are derived from the CPU's measured speed. */
	double expected_count = 49 * json_number_at(info, "duration_ns") / 1e9 * (double)sysconf(_SC_NPROCESSORS_ONLN);
	assert_between(json_number_at(info, "samples") + json_number_at(info, "lost_samples"), 1, 1.5 * expected_count);
	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "^split;_start;.*;main;(heavy|light)") > 0);
	assert_true(weight_of(stacks, "^late;_start;.*;main;(heavy|light)") > 0);
	assert_true(weight_of(stacks, "_\\[k\\] ") > 0);
	assert_true(weight_of(stacks, "^(spperf|swapper)") == 0);
}

TEST(without_bpf_a_cgroup_is_recorded_across_a_restart_and_nothing_else)
{
	/* Cgroups get the perf_event controller once the root has enabled any other, as systemd does at boot. */
	run_ok("echo +pids >" ROOT_CGROUP "/cgroup.subtree_control && mkdir -p " CGROUP "/worker");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-F 49 --cgroup " CGROUP);
	work_in_cgroup(CGROUP "/worker", "first");
	work_in_cgroup(ROOT_CGROUP, "outsider");
	run_ok("rmdir " CGROUP "/worker " CGROUP " && mkdir " CGROUP);
	await_output(&recorder, "was recreated");
	work_in_cgroup(CGROUP, "restarted");
	struct outcome outcome = stop(&recorder, SIGINT);

	assert_int_equal(outcome.status, 0);
	assert_lacks(outcome.err, "came online");
	assert_true(json_bool_at(info_of(path), "without_bpf"));
	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "^first;_start;.*;main;(heavy|light)") > 0);
	assert_true(weight_of(stacks, "^restarted;_start;.*;main;(heavy|light)") > 0);
	assert_true(weight_of(stacks, "^outsider") == 0);
}

int main(int argument_count, char **arguments)
{
	if (argument_count > 2 && strcmp(arguments[1], WITHOUT_ADMIN) == 0)
		return prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) != 0 ? 126 : execvp(arguments[2], arguments + 2);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(doctor_attaches_every_event_source_on_a_stock_kernel),
		cmocka_unit_test(perf_event_paranoid_3_is_named_as_the_reason_for_needing_cap_sys_admin),
		cmocka_unit_test_setup_teardown(without_bpf_the_whole_machine_is_recorded_except_spperf, hide_btf,
		                                show_btf),
		cmocka_unit_test_setup_teardown(without_bpf_a_cgroup_is_recorded_across_a_restart_and_nothing_else,
		                                hide_btf, show_btf),
	};
	return RUN_TESTS(tests);
}
