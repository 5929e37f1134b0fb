#include "tests/support/probe_harm.h"

#include <signal.h>
#include <sys/utsname.h>

#include "tests/support/probed.h"

#define FUNCTION "--span-func handle"
#define USDT "--span-usdt handle=test:begin,test:end"
#define ALLOC "--alloc --alloc-interval 1"

static const char *const SPAN_OPTIONS[] = { FUNCTION, USDT };
static const char *const ALL_OPTIONS[] = { FUNCTION, USDT, ALLOC };

/*
 * How many of SPAN_OPTIONS to try. Under emulation each recording takes seconds, so a behaviour that does not depend on
 * the kind of probe is tested with only one.
 */
static size_t count_of_span_options(void)
{
	return getenv("SPPERF_EMULATED") ? 1 : COUNT_OF(SPAN_OPTIONS);
}

/* Returns the path of a private copy of a workload, so that no process of another test runs the same file. */
static const char *workload(const char *name)
{
	require_root();
	const char *path = scratch_path(name);
	if (access(path, F_OK) != 0)
		run_ok("cp %s/%s %s", built_path("workloads"), name, path);
	return path;
}

static struct outcome launch(const char *path, const char *options, const char *name, const char *arguments)
{
	return run_ok("spperf record -F 19 -o %s %s -- %s %s", path, options, workload(name), arguments);
}

/* A recording of a launched workload that waits until finish_launch() lets it go on. */
struct waiting_launch {
	const char *path;
	/* The workload goes on when this file exists. */
	const char *signal_path;
	struct child recorder;
};

static struct waiting_launch start_launch(const char *options, const char *name, const char *scene)
{
	const char *path = fresh_recording_path(), *signal_path = text_of("%s.go", path);
	return (struct waiting_launch){ path, signal_path,
		                        start_recording(path, "-F 19 %s -- %s %s %s", options, workload(name), scene,
		                                        signal_path) };
}

static struct outcome finish_launch(const struct waiting_launch *waiting)
{
	write_whole_file(waiting->signal_path, "", 0);
	struct outcome outcome = finish(&waiting->recorder);
	if (outcome.status != 0)
		fail_msg("the recording ended with %d:\n%s", outcome.status, outcome.err);
	return outcome;
}

TEST(a_program_that_moves_its_text_survives_and_the_loss_is_reported)
{
	for (size_t i = 0; i < count_of_span_options(); i++) {
		struct waiting_launch waiting = start_launch(SPAN_OPTIONS[i], "text_mover", "linger");
		await_output(&waiting.recorder, "to anonymous memory");
		/* A second instance of the program, which is not recorded, must survive too. */
		run_ok("%s", workload("text_mover"));
		assert_lacks(finish_launch(&waiting).err, "nothing lost");
	}
}

TEST(a_program_that_might_move_its_text_is_probed_after_its_start_up)
{
	struct waiting_launch waiting = start_launch(FUNCTION, "text_mover", "stay");
	await_output(&waiting.recorder, "milliseconds after its start");
	run_ok("%s", workload("text_mover"));
	assert_contains(finish_launch(&waiting).err, "probed only after a second");
	assert_int_equal(span_count(waiting.path, "handle"), 10);
}

TEST(breakpoints_are_removed_from_an_unpredicted_copy_of_the_text)
{
	struct waiting_launch waiting = start_launch(FUNCTION " " USDT, "probed_scenes", "move");
	await_output(&waiting.recorder, "--span-func: a process has moved");
	await_output(&waiting.recorder, "--span-usdt: a process has moved");
	finish_launch(&waiting);
}

/*
 * The workload's USDT probes have a second site, which the child never reaches. That site keeps the semaphores
 * incremented too, so removing a breakpoint at its first hit is not enough.
 */
TEST(a_child_that_is_left_out_loses_its_breakpoints_and_semaphores)
{
	for (size_t i = 0; i < COUNT_OF(ALL_OPTIONS); i++) {
		const char *path = fresh_recording_path(), *signal_path = text_of("%s.go", path);
		struct child target =
			start("%s %s %s", workload("probed_scenes"), i == 1 ? "daemon" : "fork", signal_path);
		await_output(&target, "ready");
		struct child recorder =
			start_recording(path, "-F 19 --no-children %s -p %d", ALL_OPTIONS[i], target.pid);
		write_whole_file(signal_path, "", 0);
		assert_string_equal(finish(&target).out, "ready\nprobed\nchild clean\n");
		assert_int_equal(finish(&recorder).status, 0);
		/* The parent must keep its probes. */
		if (i < COUNT_OF(SPAN_OPTIONS))
			assert_int_equal(span_count(path, "handle"), 10);
		else
			assert_true(weight_of(folded(path, "--profile alloc"), ";handle ") == 10 * 32);
	}
}

TEST(a_process_that_starts_later_from_the_same_file_is_freed_of_the_probes)
{
	for (size_t i = 0; i < count_of_span_options(); i++) {
		struct waiting_launch waiting = start_launch(SPAN_OPTIONS[i], "probed_scenes", "serve");
		await_output(&waiting.recorder, "ready");
		assert_string_equal(run_ok("%s", workload("probed_scenes")).out, "clean\n");
		await_output(&waiting.recorder, "confined to the targets");
		assert_lacks(finish_launch(&waiting).err, "nothing lost");
		assert_int_equal(span_count(waiting.path, "handle"), 20);
	}
}

TEST(no_span_is_paired_across_the_time_without_probes)
{
	struct waiting_launch waiting = start_launch(USDT, "probed_scenes", "straddle");
	await_output(&waiting.recorder, "ready");
	run_ok("%s", workload("probed_scenes"));
	await_output(&waiting.recorder, "confined to the targets");
	finish_launch(&waiting);
	assert_contains(transcribe(waiting.path).text, "handle{ GAP }");
	assert_int_equal(json_integer_at(span_row(waiting.path, "handle"), "incomplete"), 1);
}

TEST(a_program_that_starts_no_process_is_probed_in_the_target_alone)
{
	struct waiting_launch waiting = start_launch(FUNCTION, "lone_program", "");
	await_output(&waiting.recorder, "probed\nready");
	assert_contains(run_ok("%s", workload("lone_program")).out, "clean");
	assert_lacks(finish_launch(&waiting).err, "--span-func");
	assert_int_equal(span_count(waiting.path, "handle"), 10);
}

TEST(a_process_that_leaves_the_cgroup_is_freed_of_the_probes)
{
	const char *program = workload("probed_scenes");
	const char *own = run_ok("printf %%s $(awk '$3 == \"cgroup2\" { print $2; exit }' /proc/mounts)"
	                         "$(sed -n 's/^0:://p' /proc/self/cgroup)")
	                          .out;
	const char *directory = text_of("%s/spperf-%d-probes", own, getpid());
	if (access(text_of("%s/cgroup.procs", own), F_OK) != 0 || run("mkdir %s", directory).status != 0)
		cannot_run("no cgroup of version 2 can be made");
	/* The first option gets system-wide probes, and the second gets per-process probes. */
	static const char *const options[] = { USDT, ALLOC };
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		struct child target = start("%s visit", program);
		await_output(&target, "ready");
		run_ok("echo %d >%s/cgroup.procs", target.pid, directory);
		struct child recorder =
			start_recording(fresh_recording_path(), "-F 19 %s --cgroup %s", options[i], directory);
		await_output(&target, "probed");
		run_ok("echo %d >%s/cgroup.procs", target.pid, own);
		assert_string_equal(finish(&target).out, "ready\nprobed\nclean\n");
		assert_int_equal(stop(&recorder, SIGINT).status, 0);
	}
	run_ok("rmdir %s", directory);
}

TEST(no_probe_makes_seccomp_kill_the_target)
{
	static const char *const modes[] = { "filter", "strict" };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		const char *path = fresh_recording_path();
		launch(path, ALLOC " " FUNCTION " --span-usdt inner=test:begin,test:end", "probed_scenes", modes[i]);
		assert_int_equal(span_count(path, "handle"), 100);
		assert_int_equal(span_count(path, "inner"), 100);
		assert_true(weight_of(folded(path, "--profile alloc"), ";handle ") == 100 * 32);
	}
}

#if defined(__x86_64__)
/*
 * The kernel exempts return probes from seccomp since 6.14, 6.13.3 and 6.12.14. Debian's kernels give their full
 * version only in `uname -v`.
 */
TEST(return_probes_are_used_where_seccomp_cannot_see_them)
{
	struct utsname system;
	uname(&system);
	const char *debian = strstr(system.version, "Debian "), *version = debian ? debian + 7 : system.release;
	bool is_exempt = strverscmp(version, "6.11") < 0 || strverscmp(version, "6.13.3") >= 0 ||
	                 (strverscmp(version, "6.12.14") >= 0 && strverscmp(version, "6.13") < 0);
	if (!is_exempt)
		skip();
	assert_lacks(launch(fresh_recording_path(), ALLOC, "lone_program", "").err, "return instruction");
}
#endif

int run_probe_harm_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_that_moves_its_text_survives_and_the_loss_is_reported),
		cmocka_unit_test(a_program_that_might_move_its_text_is_probed_after_its_start_up),
		cmocka_unit_test(breakpoints_are_removed_from_an_unpredicted_copy_of_the_text),
		cmocka_unit_test(a_child_that_is_left_out_loses_its_breakpoints_and_semaphores),
		cmocka_unit_test(a_process_that_starts_later_from_the_same_file_is_freed_of_the_probes),
		cmocka_unit_test(no_span_is_paired_across_the_time_without_probes),
		cmocka_unit_test(a_program_that_starts_no_process_is_probed_in_the_target_alone),
		cmocka_unit_test(a_process_that_leaves_the_cgroup_is_freed_of_the_probes),
		cmocka_unit_test(no_probe_makes_seccomp_kill_the_target),
#if defined(__x86_64__)
		cmocka_unit_test(return_probes_are_used_where_seccomp_cannot_see_them),
#endif
	};
	return RUN_TESTS(tests);
}
