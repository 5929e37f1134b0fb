#include "tests/support/probe_harm.h"

#include <signal.h>
#include <sys/utsname.h>

#include "tests/support/probed.h"

#define FUNCTION "--span-func handle"
#define USDT "--span-usdt handle=test:begin,test:end"
#define ALLOC "--alloc --alloc-interval 1"

static const char *const SPAN_OPTIONS[] = { FUNCTION, USDT };
static const char *const ALL_OPTIONS[] = { FUNCTION, USDT, ALLOC };

/* Under emulation each recording takes seconds, so what does not depend on the kind of probe is tried with one. */
static size_t count_of_span_options(void)
{
	return getenv("SPPERF_EMULATED") ? 1 : COUNT_OF(SPAN_OPTIONS);
}

/* A copy, so that no other test's process runs the same file. */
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

static struct outcome finish_launch(const struct waiting_launch *session)
{
	write_whole_file(session->signal_path, "", 0);
	struct outcome outcome = finish(&session->recorder);
	if (outcome.status != 0)
		fail_msg("the recording ended with %d:\n%s", outcome.status, outcome.err);
	return outcome;
}

TEST(a_program_that_moves_its_text_survives_and_the_loss_is_said)
{
	for (size_t i = 0; i < count_of_span_options(); i++) {
		struct waiting_launch session = start_launch(SPAN_OPTIONS[i], "text_mover", "linger");
		await_output(&session.recorder, "to anonymous memory");
		/* A copy that is not recorded survives too. */
		run_ok("%s", workload("text_mover"));
		assert_lacks(finish_launch(&session).err, "nothing lost");
	}
}

TEST(a_program_that_might_move_its_text_is_probed_after_its_start_up)
{
	struct waiting_launch session = start_launch(FUNCTION, "text_mover", "stay");
	await_output(&session.recorder, "milliseconds after its start");
	run_ok("%s", workload("text_mover"));
	assert_contains(finish_launch(&session).err, "probed only after a second");
	assert_int_equal(span_count(session.path, "handle"), 10);
}

TEST(breakpoints_that_were_copied_unforeseen_are_taken_out)
{
	struct waiting_launch session = start_launch(FUNCTION " " USDT, "probed_scenes", "move");
	await_output(&session.recorder, "--span-func: a process has moved");
	await_output(&session.recorder, "--span-usdt: a process has moved");
	finish_launch(&session);
}

/* The probes have a second site that the child never reaches, and which holds their semaphores up too. */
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
		/* The parent keeps its own. */
		if (i < COUNT_OF(SPAN_OPTIONS))
			assert_int_equal(span_count(path, "handle"), 10);
		else
			assert_true(weight_of(folded(path, "--profile alloc"), ";handle ") == 10 * 32);
	}
}

TEST(a_process_that_starts_later_from_the_same_file_is_freed_of_the_probes)
{
	for (size_t i = 0; i < count_of_span_options(); i++) {
		struct waiting_launch session = start_launch(SPAN_OPTIONS[i], "probed_scenes", "serve");
		await_output(&session.recorder, "ready");
		assert_string_equal(run_ok("%s", workload("probed_scenes")).out, "clean\n");
		await_output(&session.recorder, "confined to the targets");
		assert_lacks(finish_launch(&session).err, "nothing lost");
		assert_int_equal(span_count(session.path, "handle"), 20);
	}
}

TEST(no_span_is_paired_across_the_time_without_probes)
{
	struct waiting_launch session = start_launch(USDT, "probed_scenes", "straddle");
	await_output(&session.recorder, "ready");
	run_ok("%s", workload("probed_scenes"));
	await_output(&session.recorder, "confined to the targets");
	finish_launch(&session);
	assert_contains(transcribe(session.path).text, "handle{ GAP }");
	assert_int_equal(json_integer_at(span_row(session.path, "handle"), "incomplete"), 1);
}

TEST(a_program_that_starts_no_process_is_probed_in_the_target_alone)
{
	struct waiting_launch session = start_launch(FUNCTION, "lone_program", "");
	await_output(&session.recorder, "probed\nready");
	assert_contains(run_ok("%s", workload("lone_program")).out, "clean");
	assert_lacks(finish_launch(&session).err, "--span-func");
	assert_int_equal(span_count(session.path, "handle"), 10);
}

TEST(a_process_that_leaves_the_cgroup_is_freed_of_the_probes)
{
	const char *program = workload("probed_scenes");
	const char *own = run_ok("printf %%s $(awk '$3 == \"cgroup2\" { print $2; exit }' /proc/mounts)"
	                         "$(sed -n 's/^0:://p' /proc/self/cgroup)")
	                          .out;
	const char *folder = text_of("%s/spperf-%d-probes", own, getpid());
	if (access(text_of("%s/cgroup.procs", own), F_OK) != 0 || run("mkdir %s", folder).status != 0)
		cannot_run("no cgroup of version 2 can be made");
	/* The first is probed in every process, and the second in each target. */
	static const char *const options[] = { USDT, ALLOC };
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		struct child target = start("%s visit", program);
		await_output(&target, "ready");
		run_ok("echo %d >%s/cgroup.procs", target.pid, folder);
		struct child recorder =
			start_recording(fresh_recording_path(), "-F 19 %s --cgroup %s", options[i], folder);
		await_output(&target, "probed");
		run_ok("echo %d >%s/cgroup.procs", target.pid, own);
		assert_string_equal(finish(&target).out, "ready\nprobed\nclean\n");
		assert_int_equal(stop(&recorder, SIGINT).status, 0);
	}
	run_ok("rmdir %s", folder);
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
/* The exemption came in 6.14, and went into 6.12.14 and 6.13.3. Debian's true version is in `uname -v`. */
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
		cmocka_unit_test(a_program_that_moves_its_text_survives_and_the_loss_is_said),
		cmocka_unit_test(a_program_that_might_move_its_text_is_probed_after_its_start_up),
		cmocka_unit_test(breakpoints_that_were_copied_unforeseen_are_taken_out),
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
