/*
 * Uprobes kill no process, and do not stay in processes that are not recorded. The tests in this file need compilers or
 * other tools that the virtual machines lack. It also runs the shared tests of tests/support/probe_harm.c.
 */
#include <signal.h>
#include <sys/wait.h>

#include "tests/support/probe_harm.h"
#include "tests/support/probed.h"

#define DELAY_NOTICE "probed only after a second"

static const char *notices_of(const char *options, const char *command)
{
	return run_ok("spperf record -o %s %s -- %s", fresh_recording_path(), options, command).err;
}

TEST(a_program_that_moves_its_text_is_recognized_however_it_was_built)
{
	static const char *const builds[][2] = { { "cc", "-DIN_PLACE -fno-plt" },
		                                 { "cc", "-static" },
		                                 { "cc", "-O0 -fcf-protection=full -Wl,-z,now" },
		                                 { "clang", "-DIN_PLACE -fno-plt -Wl,-z,now" } };
	for (size_t i = 0; i < COUNT_OF(builds); i++) {
		const char *program = build_probed(text_of("mover%zu", i), builds[i][0], "../text_mover.c",
		                                   text_of("-D_GNU_SOURCE %s", builds[i][1]));
		assert_contains(notices_of("--span-func handle", program), DELAY_NOTICE);
	}
}

TEST(a_text_mover_survives_behind_a_wrapper_and_with_its_allocator_probed)
{
	const char *program = build_probed("mover-static", "cc", "../text_mover.c", "-D_GNU_SOURCE -static");
	assert_contains(notices_of("--alloc --span-func handle", text_of("sh -c '%s && exec %s'", program, program)),
	                DELAY_NOTICE);
}

TEST(a_preloaded_library_that_moves_the_program_is_recognized)
{
	const char *library = build_probed("remapper.so", "cc", "remapper.c", "-shared -fPIC");
	const char *command = text_of("env LD_PRELOAD=%s %s", library, built_path("workloads/lone_program"));
	assert_contains(notices_of("--span-func handle", command), DELAY_NOTICE);
}

TEST(attaching_after_the_move_says_that_calls_are_missing)
{
	require_root();
	struct child target = start_workload("text_mover linger %s", scratch_path("never"));
	const char *path = record("-d 0.2 --span-func handle -p %d", target.pid);
	assert_contains(transcribe(path).notices, "to anonymous memory");
	assert_int_equal(stop(&target, SIGTERM).status, 128 + SIGTERM);
}

TEST(node_survives_with_large_pages_and_is_probed_from_its_start_without_them)
{
	require_root();
	require_program("node");
	const char *options = "--span-func uv_run";
	notices_of(options, "node --use-largepages=on -e 1");
	notices_of(options, "env NODE_OPTIONS=--use-largepages=silent node -e 1");
	notices_of(options, "node -e 'child_process.execFileSync(process.execPath, [\"--use\" + \"-large\" + "
	                    "\"pages=silent\", \"-e\", \"1\"])'");
	const char *path = record("%s -- node -e 1", options);
	assert_true(span_count(path, "uv_run") > 0);
	assert_lacks(transcribe(path).notices, "missing");
}

TEST(a_function_and_the_usdt_probes_at_its_start_nest)
{
	const char *program = build_probed("lone", "cc", "../lone_program.c", "-D_GNU_SOURCE");
	const char *path = record("--span-func handle --span-usdt inner=test:begin,test:end -- %s", program);
	assert_int_equal(count_parts(transcribe(path).text, "handle{ inner{ } }"), 10);
}

/* strace delays the recorder just as it opens the mappings of the first child. Meanwhile that child forks and exits. */
TEST(a_daemon_loses_its_probes_though_its_parent_ends_while_the_recorder_looks_at_it)
{
	require_root();
	require_program("strace");
	const char *go = scratch_path("daemon.go");
	struct child target = start_workload("probed_scenes slow-daemon %s", go);
	struct child recorder =
		start_recording(fresh_recording_path(), "--no-children --span-func handle -p %d", target.pid);
	kill(recorder.pid, SIGSTOP);
	waitpid(recorder.pid, NULL, WUNTRACED);
	write_whole_file(go, "", 0);
	await_output(&target, "probed\nready");
	pid_t child = (pid_t)strtol(run_ok("cat /proc/%d/task/*/children", target.pid).out, NULL, 10);
	assert_true(child > 0);
	struct child tracer = start("strace -p %d -P /proc/%d/maps -e trace=openat -e inject=openat:delay_enter=500ms",
	                            recorder.pid, child);
	await_output(&tracer, "attached");
	kill(recorder.pid, SIGCONT);
	await_output(&tracer, "openat(");
	kill(child, SIGUSR1);
	assert_contains(finish(&target).out, "child clean");
	assert_int_equal(finish(&recorder).status, 0);
	finish(&tracer);
}

TEST(a_child_that_cannot_be_probed_for_lack_of_descriptors_is_reported)
{
	require_root();
	const char *go = scratch_path("go"), *path = fresh_recording_path();
	/*
	 * The recorder attaches to the shell instead of launching it, so that the shell has its probes before the limit
	 * drops.
	 */
	struct child shell =
		start("sh -c 'echo ready; until test -e %s; do :; done; (while test -e %s; do :; done); true'", go, go);
	await_output(&shell, "ready");
	struct child recorder = start_recording(path, "--alloc -p %d", shell.pid);
	run_ok("prlimit --pid %d --nofile=8 && touch %s", recorder.pid, go);
	await_output(&recorder, "--alloc: cannot probe");
	await_output(&recorder, "cannot tell which CPUs are online");
	unlink(go);
	finish(&shell);
	struct outcome outcome = finish(&recorder);
	assert_contains(outcome.err, "ulimit -n");
	assert_lacks(outcome.err, "mount /sys");
	assert_lacks(outcome.err, "nothing lost");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_that_moves_its_text_is_recognized_however_it_was_built),
		cmocka_unit_test(a_text_mover_survives_behind_a_wrapper_and_with_its_allocator_probed),
		cmocka_unit_test(a_preloaded_library_that_moves_the_program_is_recognized),
		cmocka_unit_test(attaching_after_the_move_says_that_calls_are_missing),
		cmocka_unit_test(node_survives_with_large_pages_and_is_probed_from_its_start_without_them),
		cmocka_unit_test(a_function_and_the_usdt_probes_at_its_start_nest),
		cmocka_unit_test(a_daemon_loses_its_probes_though_its_parent_ends_while_the_recorder_looks_at_it),
		cmocka_unit_test(a_child_that_cannot_be_probed_for_lack_of_descriptors_is_reported),
	};
	return run_probe_harm_tests() + RUN_TESTS(tests);
}
