/*
 * Tests the sampler on other kinds of machine, which the preloaded library pretend.so simulates. Also tests counting
 * the samples that the kernel drops.
 */
#include <signal.h>
#include <sys/sysinfo.h>

#include "capture/bpf/collector.h"
#include "tests/support/profile.h"

#define SPLIT built_path("workloads/split")

/* Runs spperf with pretend.so preloaded. `variables` holds the environment variables that configure that library. */
static struct outcome pretend(const char *variables, const char *arguments)
{
	require_root();
	return run("env LD_PRELOAD=%s %s spperf %s", built_path("workloads/pretend.so"), variables, arguments);
}

static struct outcome record_pretending(const char *variables, const char *path, const char *arguments)
{
	struct outcome outcome = pretend(variables, text_of("record -o %s %s", path, arguments));
	assert_contains(outcome.err, "Wrote");
	return outcome;
}

TEST(sampling_falls_back_to_cpu_clock_if_the_pmu_never_fires)
{
	const char *path = fresh_recording_path();
	struct outcome outcome = record_pretending("PRETEND_PMU=silent", path, text_of("-- %s 300", SPLIT));
	assert_contains(outcome.err, "never fires");
	assert_string_equal(json_text_at(info_of(path), "event"), "cpu-clock");
	assert_between(weight_of(folded(path, ""), "^split;"), 240, 450);

	outcome = pretend("PRETEND_PMU=silent", text_of("record -o %s -e instructions -- true", path));
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "cannot sample instructions: the PMU accepts events but never fires");
}

TEST(cycles_have_a_fixed_period_and_still_add_up_to_the_time)
{
	const char *path = fresh_recording_path(), *log = scratch_path("events");
	record_pretending(text_of("PRETEND_PMU=working PRETEND_LOG=%s", log), path, text_of("-- %s 300", SPLIT));
	assert_string_equal(json_text_at(info_of(path), "event"), "cycles");
	assert_contains(read_whole_file(log, NULL), "period");
	assert_lacks(read_whole_file(log, NULL), "frequency");
	assert_between(weight_of(folded(path, ""), "^split;"), 240, 450);
}

TEST(a_core_type_that_lacks_an_event_is_skipped_and_reported)
{
	if (get_nprocs() < 2)
		cannot_run("it takes two CPUs");
	const char *path = fresh_recording_path();
	struct outcome outcome = record_pretending(
		"PRETEND_PMU=hybrid", path, text_of("-e cycles -e instructions/1000000 -- taskset 1 %s 200", SPLIT));
	assert_contains(outcome.err, "instructions is not sampled on CPU 1,");
	assert_lacks(outcome.err, "cycles is not sampled");
	assert_lacks(outcome.err, "nothing lost");
	assert_between(weight_of(folded(path, "--profile instructions"), "^split;"), 150e6, 300e6);
}

TEST(a_rate_above_the_kernel_s_limit_is_lowered_with_a_notice)
{
	require_root();
	const char *path = fresh_recording_path(), *limit = scratch_path("limit");
	write_whole_file(limit, "400\n", 4);
	struct outcome outcome =
		run_ok("unshare -m sh -c 'mount --bind %s /proc/sys/kernel/perf_event_max_sample_rate && "
	               "exec spperf record -o %s -F 5000 -- %s 500'",
	               limit, path, SPLIT);
	assert_contains(outcome.err, "the rate is 300 Hz and not 5000");
	assert_int_equal(json_integer_at(info_of(path), "frequency_hz"), 300);
	assert_between(json_integer_at(info_of(path), "samples"), 120, 220);
}

/*
 * Records map_reader for 1,000 sampling intervals, and returns the output of `spperf info --json`. The kernel drops
 * samples while that workload reads its BPF map.
 */
static yajl_val record_map_reader(const char *variables, const char *event)
{
	const char *path = fresh_recording_path();
	struct outcome outcome = record_pretending(
		variables, path, text_of("-e %s/1000000 -- %s 1000", event, built_path("workloads/map_reader")));
	assert_contains(without_kernel_drops(outcome.err), "samples were lost");
	assert_contains(outcome.err, "another BPF program");
	assert_lacks(outcome.err, "--buffer-size");
	return info_of(path);
}

TEST(cpu_clock_samples_that_the_kernel_drops_are_counted)
{
	yajl_val info = record_map_reader("", "cpu-clock");
	assert_between(json_number_at(info, "lost_samples"), 30, 600);
	assert_between(json_number_at(info, "samples") + json_number_at(info, "lost_samples"), 900, 1150);
}

TEST(hardware_counter_samples_that_the_kernel_drops_are_counted)
{
	assert_between(json_number_at(record_map_reader("PRETEND_PMU=working", "cycles"), "lost_samples"), 10, 600);
}

TEST(samples_dropped_in_other_processes_do_not_count_as_lost)
{
	require_root();
	/*
	 * The target must sleep. If it preempted the other process inside bpf(), the kernel would really drop samples
	 * of the target.
	 */
	struct child target = start("sleep 60");
	struct child other = start("%s 60000", built_path("workloads/map_reader"));
	const char *const machines[] = { "", "PRETEND_PMU=working" };
	for (size_t i = 0; i < COUNT_OF(machines); i++)
		assert_contains(
			record_pretending(machines[i], fresh_recording_path(), text_of("-d 500ms -p %d", target.pid))
				.err,
			"nothing lost");
	stop(&other, SIGKILL);
	stop(&target, SIGKILL);
}

TEST(a_target_that_shares_its_cpu_and_sleeps_in_between_loses_nothing)
{
	require_root();
	/*
	 * The target neither starts nor exits during the recording, because another tracer's BPF program may run at
	 * those moments and cost a sample.
	 */
	struct child target = start("taskset 1 %s", built_path("workloads/stalls"));
	await_output(&target, "ready\n");
	struct child other = start("taskset 1 %s", SPLIT);
	const char *const machines[] = { "", "PRETEND_PMU=working" };
	for (size_t i = 0; i < COUNT_OF(machines); i++) {
		const char *path = fresh_recording_path();
		assert_contains(record_pretending(machines[i], path, text_of("-d 600ms -p %d", target.pid)).err,
		                "nothing lost");
		assert_true(json_integer_at(info_of(path), "samples") > 0);
	}
	stop(&other, SIGKILL);
	stop(&target, SIGKILL);
}

/*
 * A target that preempts the recorder during a BPF map operation loses its samples, so the recorder must avoid such
 * operations. --span-func makes the recorder check whether each forked process is a target, and the final sleep gives
 * it time to remove the processes that have exited.
 */
TEST(the_recorder_makes_no_map_operation_when_processes_fork_and_exit)
{
	require_root();
	require_program("strace");
	const char *log = scratch_path("bpf-calls");
	run_ok("strace -o %s -e trace=bpf spperf record --span-func heavy -o %s -- "
	       "sh -c 'for i in 1 2 3 4 5; do %s 150; done; sleep 1.5'",
	       log, fresh_recording_path(), SPLIT);
	const char *calls = read_whole_file(log, &(size_t){ 0 });
	assert_contains(calls, "BPF_MAP_UPDATE_ELEM");
	assert_lacks(calls, "BPF_MAP_LOOKUP_ELEM");
	assert_lacks(calls, "BPF_MAP_DELETE_ELEM");
}

TEST(a_target_is_found_until_it_is_removed)
{
	require_root();
	struct collector *collector;
	assert_ok(collector_create(&(struct capture_options){ 0 }, &collector));
	assert_ok(collector_load(collector));
	/* These pids are above the kernel's maximum, so no process has them. */
	const uint32_t first = 5000000, second = 5000001;
	assert_false(collector_has_target(collector, first));
	assert_ok(collector_add_target(collector, first, TARGET_FOLLOWED));
	assert_ok(collector_add_target(collector, second, TARGET_AWAITS_EXEC));
	assert_true(collector_has_target(collector, first));
	collector_remove_target(collector, first);
	assert_false(collector_has_target(collector, first));
	assert_true(collector_has_target(collector, second));
	collector_free(collector);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sampling_falls_back_to_cpu_clock_if_the_pmu_never_fires),
		cmocka_unit_test(cycles_have_a_fixed_period_and_still_add_up_to_the_time),
		cmocka_unit_test(a_core_type_that_lacks_an_event_is_skipped_and_reported),
		cmocka_unit_test(a_rate_above_the_kernel_s_limit_is_lowered_with_a_notice),
		cmocka_unit_test(cpu_clock_samples_that_the_kernel_drops_are_counted),
		cmocka_unit_test(hardware_counter_samples_that_the_kernel_drops_are_counted),
		cmocka_unit_test(samples_dropped_in_other_processes_do_not_count_as_lost),
		cmocka_unit_test(a_target_that_shares_its_cpu_and_sleeps_in_between_loses_nothing),
		cmocka_unit_test(the_recorder_makes_no_map_operation_when_processes_fork_and_exit),
		cmocka_unit_test(a_target_is_found_until_it_is_removed),
	};
	return RUN_TESTS(tests);
}
