/*
 * Tests recording as root where BPF cannot be used. Recording the whole machine and kernel lockdown need a guest, so
 * tests/vm covers them.
 */
#include <signal.h>

#include "tests/support/profile.h"

#define SPLIT built_path("workloads/split")
#define HIDING_BTF "unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf; exec \"$@\"' sh"

/*
 * Each of the next three functions returns a command prefix that makes spperf see a restricted machine. The `machine`
 * parameters below take such a prefix.
 */
static const char *pretending(const char *variables)
{
	return text_of("env LD_PRELOAD=%s %s", built_path("workloads/pretend.so"), variables);
}

static const char *forbidding(const char *call_and_action)
{
	return text_of("%s %s", built_path("workloads/forbid"), call_and_action);
}

static const char *on_linux_5_4(void)
{
	return pretending("PRETEND_RELEASE=5.4.0-216-generic PRETEND_OLD_CALLS=1");
}

static struct outcome record_on(const char *machine, const char *path, const char *arguments)
{
	require_root();
	return run_ok("%s spperf record -o %s %s", machine, path, arguments);
}

static struct child start_recording_on(const char *machine, const char *path, const char *arguments)
{
	struct child recorder = start("%s spperf record -o %s %s", machine, path, arguments);
	await_output(&recorder, "Recording ");
	return recorder;
}

static void assert_falls_back(const char *machine, const char *reason)
{
	const char *path = fresh_recording_path();
	struct outcome outcome = record_on(machine, path, text_of("-- %s 100", SPLIT));
	assert_contains(outcome.err, text_of("BPF cannot be used: %s", reason));
	assert_contains(outcome.err, "spans, waits");
	assert_true(json_bool_at(info_of(path), "without_bpf"));
	assert_false(json_bool_at(info_of(path), "unprivileged"));
	assert_contains(run_ok("spperf info --json %s", path).out, reason);
	assert_contains(run_ok("spperf info %s", path).out, "without BPF");
	assert_true(weight_of(folded(path, ""), "^split;_start;.*;main;heavy") > 30);

	const char *findings = run_ok("%s spperf doctor", machine).out;
	assert_contains(findings, text_of("limited  BPF             %s", reason));
}

TEST(an_old_or_unsafe_kernel_is_named)
{
	assert_falls_back(on_linux_5_4(), "Linux 5.4 is older than 6.1");
	assert_contains(record_on(on_linux_5_4(), fresh_recording_path(), "-- true").err, "without openat2()");
	assert_falls_back(
		pretending("PRETEND_RELEASE=6.1.0-9-amd64 PRETEND_BUILD='#1 SMP Debian 6.1.27-1 (2023-05-08)'"),
		"Linux 6.1.27 has a bug");
}

TEST(a_debian_kernel_with_the_fix_gets_bpf)
{
	const char *path = fresh_recording_path();
	record_on(pretending("PRETEND_RELEASE=6.1.0-10-amd64 PRETEND_BUILD='#1 SMP Debian 6.1.37-1 (2023-07-03)'"),
	          path, "-- true");
	assert_false(json_bool_at(info_of(path), "without_bpf"));
}

TEST(missing_btf_is_named)
{
	assert_falls_back(HIDING_BTF, "the kernel has no BTF");
}

TEST(seccomp_is_named_whether_it_refuses_kills_or_hides_the_call)
{
	assert_falls_back(forbidding("bpf refuse"), "a seccomp filter forbids bpf()");
	assert_falls_back(forbidding("bpf kill"), "a seccomp filter forbids bpf()");
	assert_falls_back(built_path("workloads/without_bpf"), "a seccomp filter forbids bpf()");
}

TEST(the_root_of_a_user_namespace_records_its_own_command)
{
	require_root();
	if (strtol(read_whole_file("/proc/sys/kernel/perf_event_paranoid", NULL), NULL, 10) > 2)
		cannot_run("kernel.perf_event_paranoid is above 2");
	/*
	 * The root user of the new namespace cannot enter another user's private home directory, so it runs copies of
	 * the programs.
	 */
	const char *build = built_path(""), *copy = scratch_path("build");
	run_ok("mkdir -p %s/workloads && cp %s/spperf %s && cp %s %s/workloads", copy, build, copy, SPLIT, copy);
	setenv("SPPERF_BUILD", copy, 1);
	assert_falls_back(text_of("env -u SUDO_UID PATH=%s:$PATH unshare --user --map-root-user", copy),
	                  "capabilities do not count for BPF in a user namespace");
	setenv("SPPERF_BUILD", build, 1);
}

TEST(a_verifier_error_is_quoted_with_the_program_s_name)
{
	const char *machine = pretending("PRETEND_BAD_PROGRAM=take_sample");
	assert_falls_back(machine, "the kernel's verifier refuses the program take_sample");
	assert_contains(record_on(machine, fresh_recording_path(), "-- true").err, "R7 !read_ok");
}

TEST(an_option_that_needs_bpf_is_refused_with_the_reason)
{
	require_root();
	const char *const options[] = { "--off-cpu",       "--alloc",    "--span-func=main", "--span-usdt=a=b:c,b:d",
		                        "--runtime-spans", "--unwind=fp" };
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		struct outcome outcome = run("%s spperf record -o %s %s -- echo ran", on_linux_5_4(),
		                             fresh_recording_path(), options[i]);
		assert_int_equal(outcome.status, 1);
		assert_contains(outcome.err,
		                text_of("cannot record with %.*s", (int)strcspn(options[i], "="), options[i]));
		assert_contains(outcome.err, "which needs BPF: Linux 5.4 is older");
		assert_string_equal(outcome.out, "");
	}
}

TEST(cpu_shares_and_total_time_match_the_workload)
{
	const char *path = fresh_recording_path();
	assert_contains(record_on(on_linux_5_4(), path, text_of("-- %s 1000", SPLIT)).err, "nothing lost");
	const char *stacks = folded(path, "");
	assert_between(percent_of(stacks, "^split;_start;.*;main;heavy"), 71, 79);
	assert_between(weight_of(stacks, "^split;"), 900, 1200);
}

TEST(kernel_frames_follow_user_frames_where_the_kernel_allows_them)
{
	const char *path = fresh_recording_path();
	const char *command = "-- dd if=/dev/zero of=/dev/null bs=1M count=4000";
	record_on(on_linux_5_4(), path, command);
	assert_share(folded(path, ""), "", "^dd;.*;(__libc_)?read;.*;vfs_read_\\[k\\]", 0.5);
	assert_true(json_number_at(info_of(path), "kernel_ns") > json_number_at(info_of(path), "user_ns"));
	assert_false(json_bool_at(info_of(path), "user_only"));

	struct outcome outcome = record_on(pretending("PRETEND_RELEASE=5.4.0 PRETEND_USER_ONLY=1"), path,
	                                   text_of("-e cpu-clock,cs %s", command));
	assert_contains(outcome.err, "time in the kernel");
	assert_contains(outcome.err, "context-switches gets no samples");
	assert_true(json_bool_at(info_of(path), "user_only"));
}

TEST(markers_that_cannot_be_read_are_a_loss)
{
	struct outcome outcome =
		record_on(HIDING_BTF, fresh_recording_path(), text_of("-- %s every", built_path("workloads/marked")));
	assert_contains(outcome.err, "workloads/marked marks are missing");
	assert_lacks(outcome.err, "nothing lost");
}

TEST(threads_that_end_before_their_first_sample_are_a_loss)
{
	struct outcome outcome = record_on(on_linux_5_4(), fresh_recording_path(),
	                                   text_of("-- %s brief-threads", built_path("workloads/processes")));
	assert_contains(outcome.err, "short-lived ones are undercounted");
	assert_lacks(outcome.err, "nothing lost");
}

static const char *record_family(const char *options)
{
	struct child target = start_workload("processes family");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording_on(on_linux_5_4(), path, text_of("%s -p %d", options, target.pid));
	stop(&target, SIGUSR1);
	assert_int_equal(finish(&recorder).status, 0);
	return folded(path, "");
}

TEST(a_running_process_is_recorded_with_its_threads_and_with_or_without_its_children)
{
	require_root();
	const char *stacks = record_family("");
	assert_between(weight_of(stacks, ";worker"), 85, 150);
	assert_between(weight_of(stacks, ";main;.*late_child_work"), 85, 150);
	stacks = record_family("--no-children");
	assert_between(weight_of(stacks, ";worker"), 85, 150);
	assert_lacks(stacks, "child_work");
}

TEST(a_command_that_runs_as_the_user_who_ran_sudo_is_recorded)
{
	require_root();
	const char *directory = scratch_path("home");
	run_ok("mkdir -m 777 %s && cp %s %s", directory, SPLIT, directory);
	const char *path = text_of("%s/out.data", directory);
	record_on("env SUDO_UID=65534 SUDO_GID=65534 SUDO_USER=nobody " HIDING_BTF, path,
	          text_of("-- %s/split 100", directory));
	assert_true(weight_of(folded(path, ""), "^split;_start;.*;main;heavy") > 30);
}

TEST(a_set_user_id_program_that_detaches_the_perf_events_is_a_loss)
{
	require_root();
	const char *program = scratch_path("privileged");
	run_ok("install -o 65534 -m 4755 %s %s", SPLIT, program);
	if (run("findmnt -n -o OPTIONS -T %s | grep -w nosuid", program).status == 0)
		cannot_run("the temporary directory is mounted nosuid");
	struct outcome outcome = record_on("env -u SUDO_UID " HIDING_BTF, fresh_recording_path(),
	                                   text_of("-- sh -c '%s 500; true'", program));
	assert_contains(outcome.err, "ran a set-user-ID");
	assert_lacks(outcome.err, "nothing lost");
}

TEST(samples_lost_to_a_buffer_that_is_still_full_at_the_end_are_counted)
{
	require_root();
	struct child target = start_workload("processes family");
	const char *path = fresh_recording_path();
	struct child recorder =
		start_recording_on(on_linux_5_4(), path, text_of("--no-children --buffer-size 256K -p %d", target.pid));
	kill(recorder.pid, SIGSTOP);
	stop(&target, SIGUSR1);
	assert_contains(stop(&recorder, SIGCONT).err, "samples were lost");
	/*
	 * The worker thread and the late child each run for 100 ms. On a kernel this old the child is sampled despite
	 * --no-children, so the samples of both fill the buffers.
	 */
	assert_between(json_number_at(info_of(path), "lost_samples"), 150, 300);
}

TEST(a_time_namespace_is_refused)
{
	require_root();
	struct outcome outcome =
		run("unshare --time --monotonic 1000 --fork " HIDING_BTF " spperf record -o %s -- true",
	            fresh_recording_path());
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "time namespace");
}

TEST(a_seccomp_filter_on_perf_event_open_is_named_by_record_and_doctor)
{
	require_root();
	const char *const filters[] = { "perf_event_open refuse", "perf_event_open kill" };
	const char *const commands[] = { "doctor", text_of("record -o %s -- true", fresh_recording_path()) };
	for (size_t i = 0; i < COUNT_OF(filters) * COUNT_OF(commands); i++) {
		struct outcome outcome = run("%s spperf %s", forbidding(filters[i / 2]), commands[i % 2]);
		assert_int_equal(outcome.status, 1);
		assert_contains(outcome.err, "a seccomp filter forbids perf_event_open()");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_old_or_unsafe_kernel_is_named),
		cmocka_unit_test(a_debian_kernel_with_the_fix_gets_bpf),
		cmocka_unit_test(missing_btf_is_named),
		cmocka_unit_test(seccomp_is_named_whether_it_refuses_kills_or_hides_the_call),
		cmocka_unit_test(the_root_of_a_user_namespace_records_its_own_command),
		cmocka_unit_test(a_verifier_error_is_quoted_with_the_program_s_name),
		cmocka_unit_test(an_option_that_needs_bpf_is_refused_with_the_reason),
		cmocka_unit_test(cpu_shares_and_total_time_match_the_workload),
		cmocka_unit_test(kernel_frames_follow_user_frames_where_the_kernel_allows_them),
		cmocka_unit_test(markers_that_cannot_be_read_are_a_loss),
		cmocka_unit_test(threads_that_end_before_their_first_sample_are_a_loss),
		cmocka_unit_test(a_running_process_is_recorded_with_its_threads_and_with_or_without_its_children),
		cmocka_unit_test(a_command_that_runs_as_the_user_who_ran_sudo_is_recorded),
		cmocka_unit_test(a_set_user_id_program_that_detaches_the_perf_events_is_a_loss),
		cmocka_unit_test(samples_lost_to_a_buffer_that_is_still_full_at_the_end_are_counted),
		cmocka_unit_test(a_time_namespace_is_refused),
		cmocka_unit_test(a_seccomp_filter_on_perf_event_open_is_named_by_record_and_doctor),
	};
	return RUN_TESTS(tests);
}
