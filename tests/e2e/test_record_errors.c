/* Bad input to `record`, and faults while it runs. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/support/profile.h"

#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

/*
 * Checks that `record` fails with one line, and leaves an existing recording untouched. `prefix` is put before `spperf`
 * on the command line.
 */
static void assert_refused(int status, const char *cause, const char *remedy, const char *prefix, const char *arguments)
{
	require_root();
	run_ok("mkdir -p -m 777 %s; cp %s %s", scratch_path("open"), built_path("spperf"), scratch_path("open"));
	const char *path = scratch_path("open/earlier.data");
	run_ok("echo earlier > %s; chmod 666 %s; echo older > %s.old", path, path, path);
	struct outcome outcome = run("%s %s record -o %s %s", prefix, scratch_path("open/spperf"), path, arguments);
	assert_contains(outcome.err, cause);
	assert_contains(outcome.err, remedy);
	assert_string_equal(strchr(outcome.err, '\n'), "\n");
	assert_int_equal(outcome.status, status);
	assert_string_equal(run_ok("cat %s %s.old", path, path).out, "earlier\nolder\n");
}

TEST(a_missing_process_or_program_is_refused)
{
	assert_refused(1, "no such process", "pgrep", "", "-p 4194303");
	assert_refused(1, "cannot run no-such-program", "PATH", "", "-- no-such-program");
	assert_refused(1, "cannot run /etc/passwd: permission denied", "check", "", "-- /etc/passwd");
	assert_refused(1, "is not a cgroup", "/proc/PID/cgroup", "", "--cgroup /no/such/group");
}

TEST(wrong_usage_is_refused)
{
	assert_refused(2, "nothing to record", "-p PID", "", "");
	assert_refused(2, "target already", "only one", "", "-p 1 -- true");
	assert_refused(2, "looks like a process id", "-p PID[,PID]", "", "4182");
	assert_refused(2, "looks like a process id", "-p PID[,PID]", "", "-p 4182 4190");
	assert_refused(2, "soon", "duration", "", "-d soon -- true");
	assert_refused(2, "--durration", "--duration", "", "--durration 1 -- true");
	assert_refused(2, "0", "1", "", "-F 0 -- true");
	assert_refused(2, "unknown event 'cycels'", "did you mean 'cycles'", "", "-e cycels -- true");
	assert_refused(2, "given twice", "keep one", "", "-e faults -e page-faults/5 -- true");
}

TEST(what_needs_root_says_so)
{
	struct child target = start_workload("waits forever");
	assert_refused(1, text_of("cannot attach to %d: permission denied", target.pid), "sudo", AS_NOBODY,
	               text_of("-p %d", target.pid));
	assert_refused(1, "--off-cpu: permission denied", "sudo", AS_NOBODY, "--off-cpu -- true");
	stop(&target, SIGKILL);
}

TEST(a_kernel_without_btf_or_bpf_is_named)
{
	assert_refused(1, "no BTF", "CONFIG_DEBUG_INFO_BTF",
	               "unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf; exec \"$@\"' sh", "--off-cpu -- true");
	assert_refused(1, "seccomp filter forbids bpf()", "--privileged", built_path("workloads/without_bpf"),
	               "--off-cpu -- true");
}

TEST(an_unwritable_output_is_refused_before_the_command_runs)
{
	require_root();
	const char *const outputs[] = { "/proc/out.data", "/etc/passwd/out.data", "/tmp" };
	for (size_t i = 0; i < COUNT_OF(outputs); i++) {
		struct outcome outcome = run("spperf record -o %s -- echo ran", outputs[i]);
		assert_int_equal(outcome.status, 1);
		assert_contains(outcome.err, outputs[i]);
		assert_string_equal(strchr(outcome.err, '\n'), "\n");
		assert_string_equal(outcome.out, "");
	}
}

TEST(cycles_are_sampled_or_refused_as_perf_event_has_them)
{
	require_root();
	const char *path = fresh_recording_path();
	struct outcome by_default = run_ok("spperf record -o %s -- true", path);
	bool has_pmu = run("ls /sys/bus/event_source/devices | grep -E '^(cpu|armv)'").status == 0;
	if (has_pmu && strcmp(json_text_at(info_of(path), "event"), "cycles") == 0) {
		record("-e cycles -- true");
		return;
	}
	assert_string_equal(json_text_at(info_of(path), "event"), "cpu-clock");
	assert_contains(by_default.err, "no PMU");
	assert_refused(1, "cannot sample cycles: no PMU", "this machine has cpu-clock", "", "-e cycles -- true");
}

/* Waits until the file, which is still being written, holds a function of that name. */
static void await_name(const char *path, const char *name)
{
	for (int tries = 0; !strstr(run("spperf export -f folded -o - %s", path).out, name); tries++) {
		assert_true(tries < 300);
		sleep_ms(100);
	}
}

TEST(a_killed_recorder_leaves_a_symbolized_recording_and_an_unharmed_target)
{
	struct child target = start_workload("processes touchy");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", target.pid);
	await_name(path, ";worker");
	stop(&recorder, SIGKILL);
	struct outcome outcome = run_ok("spperf export -f folded -o - %s", path);
	assert_contains(outcome.out, ";main;run_touchy;worker");
	assert_contains(outcome.err, "warning");
	assert_false(json_bool_at(info_of(path), "ended_cleanly"));
	record("-d 100ms --off-cpu -p %d", target.pid);
	assert_int_equal(stop(&target, SIGUSR1).status, 0);
}

TEST(a_full_disk_ends_the_recording_with_an_error_and_a_readable_file)
{
	require_root();
	struct child target = start_workload("split");
	const char *disk = scratch_path("disk"), *copy = fresh_recording_path();
	struct outcome outcome =
		run("mkdir %s && unshare -m sh -c 'mount -t tmpfs -o size=16k none $0 && cd $0 && "
	            "{ spperf record -F 5000 -d 50s -p %d; status=$?; cp spperf.data %s; exit $status; }' %s",
	            disk, target.pid, copy, disk);
	stop(&target, SIGKILL);
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "cannot write spperf.data: no space left on device");
	assert_true(weight_of(folded(copy, ""), "^split;") > 100);
	assert_false(json_bool_at(info_of(copy), "ended_cleanly"));
}

TEST(an_overflowing_ring_is_counted_to_the_sample)
{
	struct child target = start_workload("processes family");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--no-children --buffer-size 64K -p %d", target.pid);
	kill(recorder.pid, SIGSTOP);
	assert_int_equal(waitpid(recorder.pid, NULL, WUNTRACED), recorder.pid);
	stop(&target, SIGUSR1);
	struct outcome outcome = stop(&recorder, SIGCONT);
	assert_contains(outcome.err, "samples were lost");
	assert_contains(outcome.err, "--buffer-size");
	yajl_val info = info_of(path);
	assert_true(json_integer_at(info, "lost_samples") > 40);
	/* The target worked for 100 ms of its own CPU clock. */
	assert_between(json_number_at(info, "samples") + json_number_at(info, "lost_samples"), 85, 150);
}

TEST(a_recorder_that_cannot_keep_up_lowers_the_rate_and_says_so)
{
	struct child target = start_workload("split");
	struct child recorder = start_recording(fresh_recording_path(), "--buffer-size 64K -F 4000 -p %d", target.pid);
	for (int round = 0; !strstr(read_whole_file(recorder.err_path, NULL), "lowered the rate to 2000 Hz"); round++) {
		assert_true(round < 200);
		kill(recorder.pid, SIGSTOP);
		sleep_ms(100);
		kill(recorder.pid, SIGCONT);
		sleep_ms(20);
	}
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	stop(&target, SIGKILL);
}

TEST(a_failure_is_reported_at_once_and_the_command_is_still_waited_for)
{
	require_root();
	const char *fifo = scratch_path("closed");
	run_ok("mkfifo %s", fifo);
	struct child recorder = start("spperf record -o %s -- sleep 60", fifo);
	run_ok(": <%s", fifo);
	await_output(&recorder, "the program that was reading it has ended");
	await_output(&recorder, "runs on: waiting for its exit");
	assert_int_equal(stop(&recorder, SIGTERM).status, 1);
}

TEST(a_run_that_is_stopped_during_its_delay_replaces_no_file)
{
	require_root();
	const char *path = fresh_recording_path();
	struct outcome outcome = run(
		"echo earlier >%s; spperf record -o %s --delay 1m -- sh -c 'kill $PPID; exec sleep 60'", path, path);
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "nothing was recorded");
	assert_string_equal(run_ok("cat %s*", path).out, "earlier\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_missing_process_or_program_is_refused),
		cmocka_unit_test(wrong_usage_is_refused),
		cmocka_unit_test(what_needs_root_says_so),
		cmocka_unit_test(a_kernel_without_btf_or_bpf_is_named),
		cmocka_unit_test(an_unwritable_output_is_refused_before_the_command_runs),
		cmocka_unit_test(cycles_are_sampled_or_refused_as_perf_event_has_them),
		cmocka_unit_test(a_killed_recorder_leaves_a_symbolized_recording_and_an_unharmed_target),
		cmocka_unit_test(a_full_disk_ends_the_recording_with_an_error_and_a_readable_file),
		cmocka_unit_test(an_overflowing_ring_is_counted_to_the_sample),
		cmocka_unit_test(a_recorder_that_cannot_keep_up_lowers_the_rate_and_says_so),
		cmocka_unit_test(a_failure_is_reported_at_once_and_the_command_is_still_waited_for),
		cmocka_unit_test(a_run_that_is_stopped_during_its_delay_replaces_no_file),
	};
	return RUN_TESTS(tests);
}
