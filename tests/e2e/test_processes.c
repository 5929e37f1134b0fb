/*
 * Tests recording difficult processes: those whose files change while they run, that run in containers, that are
 * short-lived or that fail. Also tests recording under a low limit on file descriptors.
 */
#include <signal.h>

#include "tests/support/profile.h"

/*
 * Builds named_work.c in the scratch directory, with `function` as the name of its hot function, and returns the path.
 * A file that was built before is reused.
 */
static const char *build(const char *function, const char *flags)
{
	const char *path = scratch_path(text_of("%s%s", function, strstr(flags, "-shared") ? ".so" : ""));
	run_ok("test -e %s || cc -O2 -fno-optimize-sibling-calls %s -DWORK=%s -o %s "
	       "tests/workloads/processes/named_work.c",
	       path, flags, function, path);
	return path;
}

static const char *program(const char *function)
{
	return build(function, "");
}

static const char *library(const char *function)
{
	return build(function, "-shared -fPIC");
}

static struct child start_ready(const char *command)
{
	struct child child = start("%s", command);
	await_output(&child, "ready\n");
	return child;
}

/* Records a process for 200 ms, kills its process group, and returns the folded stacks. */
static const char *stacks_of(struct child *target)
{
	const char *stacks = folded(record("-d 200ms -p %d", target->pid), "");
	kill(-target->pid, SIGKILL);
	finish(target);
	return stacks;
}

static void assert_all_in(const char *stacks, const char *function)
{
	assert_between(percent_of(stacks, text_of("^[^;]*;_start;.*;main;.*entry;%s[; ]", function)), 97, 100);
}

TEST(a_replaced_or_deleted_program_is_symbolized_from_the_original_file)
{
	const char *path = scratch_path("server");
	const char *const changes[] = { text_of("cp %s %s.new && mv %s.new %s", program("omega"), path, path, path),
		                        text_of("rm %s", path) };
	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		run_ok("cp %s %s", program("alpha"), path);
		struct child target = start_ready(path);
		run_ok("%s", changes[i]);
		assert_all_in(stacks_of(&target), "alpha");
	}
}

TEST(a_replaced_library_is_symbolized_from_the_original_file)
{
	const char *path = scratch_path("plugin.so");
	run_ok("cp %s %s", library("alpha"), path);
	struct child target = start_workload("processes keep-loaded %s", path);
	run_ok("cp %s %s.new && mv %s.new %s", library("omega"), path, path, path);
	assert_all_in(stacks_of(&target), "alpha");
}

TEST(a_library_that_is_truncated_while_mapped_does_not_harm_the_recorder)
{
	const char *plugin = scratch_path("truncated.so"), *path = fresh_recording_path();
	run_ok("cp %s %s", library("alpha"), plugin);
	struct child target = start_workload("processes keep-loaded %s", plugin);
	struct child recorder = start_recording(path, "-p %d", target.pid);
	/* Stopping the recorder keeps the samples in the ring until the library has been truncated. */
	kill(recorder.pid, SIGSTOP);
	sleep_ms(100);
	run_ok("truncate -s 0 %s", plugin);
	assert_int_equal(finish(&target).status, 128 + SIGBUS);
	assert_int_equal(stop(&recorder, SIGCONT).status, 0);
	assert_true(json_bool_at(info_of(path), "ended_cleanly"));
	assert_contains(folded(path, ""), "truncated.so+0x");
}

TEST(a_program_that_is_rewritten_between_two_runs_gets_the_symbols_of_each_build)
{
	const char *rebuilt = scratch_path("rebuilt"), *path = fresh_recording_path();
	/* The recorder must have read the symbols of the first build before the second build overwrites the file. */
	const char *await_names =
		text_of("until spperf export -f folded -o - %s | grep -q \";alpha\"; do sleep 0.2; done", path);
	struct child recorder = start_recording(path, "-- sh -c 'cp %s $0; $0 brief; %s; cp %s $0; $0 brief' %s",
	                                        program("alpha"), await_names, program("omega"), rebuilt);
	assert_int_equal(finish(&recorder).status, 0);
	const char *stacks = folded(path, "");
	assert_between(weight_of(stacks, ";entry;alpha"), 12, 40);
	assert_between(weight_of(stacks, ";entry;omega"), 12, 40);
}

TEST(a_library_at_a_reused_address_gets_its_own_symbols)
{
	require_root();
	const char *path = fresh_recording_path();
	const char *addresses = run_ok("spperf record -o %s -- %s reload %s %s", path,
	                               built_path("workloads/processes"), library("alpha"), library("omega"))
	                                .out;
	size_t line_length = strcspn(addresses, "\n") + 1;
	assert_memory_equal(addresses, addresses + line_length, line_length);
	assert_between(weight_of(folded(path, ""), ";main;.*entry;alpha"), 80, 150);
	assert_between(weight_of(folded(path, ""), ";main;.*entry;omega"), 80, 150);
}

TEST(symbols_come_from_the_file_in_the_target_s_mount_namespace)
{
	require_root();
	const char *inside = text_of("unshare -m sh -c 'mount --bind %s %s && exec %s", program("omega"),
	                             program("alpha"), program("alpha"));
	struct child target = start_ready(text_of("%s'", inside));
	assert_all_in(stacks_of(&target), "omega");
	assert_lacks(folded(record("-- %s brief'", inside), ""), ";alpha");
}

TEST(a_pid_namespace_is_recorded_from_outside_and_from_inside)
{
	require_root();
	struct child target = start_ready(text_of("unshare -pf --mount-proc %s", program("alpha")));
	assert_all_in(stacks_of(&target), "alpha");

	/* A different program, in a second pid namespace, has the same small pids as the recorded processes. */
	struct child neighbour = start_ready(text_of("unshare -pf --mount-proc sh -c '%s & wait'", program("omega")));
	const char *path = fresh_recording_path();
	run_ok("unshare -pf --mount-proc sh -c '%s >/dev/null & sleep 0.2; spperf record --off-cpu -d 200ms -o %s -p "
	       "2'",
	       program("alpha"), path);
	assert_all_in(folded(path, "--pid 2"), "alpha");
	assert_lacks(folded(path, ""), "omega");
	kill(-neighbour.pid, SIGKILL);
	finish(&neighbour);
	assert_contains(run("unshare -pf spperf record -o %s -- true", path).err, "another pid namespace");
}

TEST(programs_that_live_20_ms_are_symbolized_and_get_their_true_share)
{
	const char *stacks = folded(record("-- sh -c 'for i in $(seq 10); do %s brief; %s brief; %s brief; done'",
	                                   program("alpha"), program("alpha"), program("omega")),
	                            "");
	assert_between(weight_of(stacks, "^alpha;_start;.*;main;entry;alpha"), 350, 480);
	assert_between(weight_of(stacks, "^omega;_start;.*;main;entry;omega"), 170, 250);
}

TEST(threads_that_live_200_us_get_their_true_share)
{
	require_root();
	const char *path = fresh_recording_path();
	double expected = strtod(
		run_ok("spperf record -o %s -- %s brief-threads", path, built_path("workloads/processes")).out, NULL);
	const char *stacks = folded(path, "");
	double brief = weight_of(stacks, ";brief_work"), steady = weight_of(stacks, ";steady_work");
	assert_between(100 * brief / (brief + steady), expected - 7, expected + 7);
}

TEST(workers_are_recorded_after_the_main_thread_has_exited)
{
	struct child target = start_workload("processes main-exits");
	const char *stacks = stacks_of(&target);
	assert_between(percent_of(stacks, ";orphan;worker"), 97, 100);
	assert_lacks(stacks, "[truncated]");
}

TEST(two_thousand_threads_are_recorded_with_1024_descriptors)
{
	require_root();
	struct child target = start_workload("processes idle-threads");
	const char *path = fresh_recording_path();
	assert_contains(run_ok("ulimit -n 1024; spperf record --off-cpu -d 200ms -o %s -p %d", path, target.pid).err,
	                "nothing lost");
	stop(&target, SIGKILL);
	assert_true(weight_of(folded(path, ""), ";worker") > 0);
	double duration_ns = json_number_at(info_of(path), "duration_ns");
	assert_between(weight_of(folded(path, "--profile off-cpu"), ";idler"), 2000 * 200e6, 2000 * duration_ns);
}

TEST(fifteen_hundred_libraries_are_recorded_with_1024_descriptors)
{
	require_root();
	const char *directory = scratch_path("many"), *path = fresh_recording_path();
	run_ok("mkdir %s", directory);
	size_t size_bytes;
	const char *bytes = read_whole_file(library("alpha"), &size_bytes);
	for (int i = 0; i < 1499; i++)
		write_whole_file(text_of("%s/%d.so", directory, i), bytes, size_bytes);
	struct child target = start_workload("processes keep-loaded %s/*.so %s", directory, library("omega"));
	run_ok("ulimit -n 1024; spperf record -d 200ms -o %s -p %d", path, target.pid);
	stop(&target, SIGKILL);
	assert_all_in(folded(path, ""), "omega");
}

TEST(unusual_and_changing_thread_names_are_escaped_in_exports_and_reports)
{
	const char *path = record(
		"-- %s names 'a\"b' \"$(printf 'new\\nline')\" 'semi;colon' \"$(printf '\\377\\033[31m')\" '</script>'",
		built_path("workloads/processes"));
	yajl_val profiles = json_at(json_parse(run_ok("spperf export %s -o -", path).out), "profiles");
	const char *names = "";
	JSON_FOR_EACH(profile, profiles, "")
		names = text_of("%s|%s", names, json_text_at(profile, "name"));
	const char *const expected[] = { "|a\"b (", "|new\\nline (", "|semi;colon (", "|\\xff\\x1b[31m (",
		                         "|</script> (" };
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		assert_contains(names, expected[i]);
	json_parse(run_ok("spperf export %s -f chrome -o -", path).out);
	assert_lacks(run_ok("spperf report --by thread %s", path).out, "\033");
	/* Each thread worked for 40 ms. The semicolon in this thread's name must not split the name into two frames. */
	assert_between(weight_of(folded(path, ""), "^semi[^;]*colon;.*;renamed;"), 30, 70);
}

TEST(a_failing_target_gives_its_exit_status_and_a_complete_recording)
{
	require_root();
	const struct {
		const char *mode;
		int status;
	} endings[] = { { "exit", 3 }, { "abort", 128 + SIGABRT }, { "kill", 128 + SIGKILL } };
	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		const char *path = fresh_recording_path();
		assert_int_equal(
			run("spperf record -o %s -- %s %s", path, built_path("workloads/processes"), endings[i].mode)
				.status,
			endings[i].status);
		assert_true(json_bool_at(info_of(path), "ended_cleanly"));
		assert_between(weight_of(folded(path, ""), ";main;worker"), 80, 150);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_replaced_or_deleted_program_is_symbolized_from_the_original_file),
		cmocka_unit_test(a_replaced_library_is_symbolized_from_the_original_file),
		cmocka_unit_test(a_library_that_is_truncated_while_mapped_does_not_harm_the_recorder),
		cmocka_unit_test(a_program_that_is_rewritten_between_two_runs_gets_the_symbols_of_each_build),
		cmocka_unit_test(a_library_at_a_reused_address_gets_its_own_symbols),
		cmocka_unit_test(symbols_come_from_the_file_in_the_target_s_mount_namespace),
		cmocka_unit_test(a_pid_namespace_is_recorded_from_outside_and_from_inside),
		cmocka_unit_test(programs_that_live_20_ms_are_symbolized_and_get_their_true_share),
		cmocka_unit_test(threads_that_live_200_us_get_their_true_share),
		cmocka_unit_test(workers_are_recorded_after_the_main_thread_has_exited),
		cmocka_unit_test(two_thousand_threads_are_recorded_with_1024_descriptors),
		cmocka_unit_test(fifteen_hundred_libraries_are_recorded_with_1024_descriptors),
		cmocka_unit_test(unusual_and_changing_thread_names_are_escaped_in_exports_and_reports),
		cmocka_unit_test(a_failing_target_gives_its_exit_status_and_a_complete_recording),
	};
	return RUN_TESTS(tests);
}
