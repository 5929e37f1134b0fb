/*
 * Tests the frames of CPython. $SPPERF_TEST_PYTHON is the interpreter, by default Debian's. The expected stacks are
 * those of tests/workloads/python/scenes.py.
 */
#include <signal.h>

#include "runtime/python/layout.h"
#include "runtime/python/line_table.h"
#include "tests/support/binaries.h"
#include "tests/support/python_offsets.h"
#include "tests/support/thread_events.h"

#define SCENES "tests/workloads/python/scenes.py"
#define RECORD_OPTIONS "-F 499 --buffer-size 16M"

/* These follow the name of a function in a pattern. A name that several files have is shown with its file. */
#define FILE_NAME "( \\([^;]*\\))?"
#define THEN FILE_NAME ";(.*;)?"
#define SPIN THEN "spin[; ]"
#define MAIN "^[^;]+;_start;.*;<module>" THEN "main" THEN

static const char *python(void)
{
	const char *path = getenv("SPPERF_TEST_PYTHON") ?: "/usr/bin/python3";
	require_program(path);
	return path;
}

/* What the interpreter says about itself. */
struct interpreter {
	unsigned minor_version;
	bool is_free_threaded;
	char executable[256];
	char headers[256];
	/* The shared library, which need not exist. */
	char library[256];
	char home[256];
};

static const struct interpreter *interpreter(void)
{
	static struct interpreter facts;
	if (facts.minor_version)
		return &facts;
	const char *text =
		run_ok("%s -c 'import os, sys, sysconfig; get = sysconfig.get_config_var; print(sys.version_info[1], "
	               "get(\"Py_GIL_DISABLED\") or 0, os.path.realpath(sys.executable), get(\"INCLUDEPY\"), "
	               "get(\"LIBDIR\") + \"/libpython\" + get(\"LDVERSION\") + \".so.1.0\", sys.base_prefix)'",
	               python())
			.out;
	char *rest;
	facts.minor_version = (unsigned)strtoul(text, &rest, 10);
	facts.is_free_threaded = strtoul(rest, &rest, 10);
	assert_int_equal(
		sscanf(rest, "%255s %255s %255s %255s", facts.executable, facts.headers, facts.library, facts.home), 4);
	return &facts;
}

/* The stacks with the interpreter's own frames, so that a pattern can check that they reach the thread's entry point.
 */
static const char *whole_stacks(const char *path, const char *selection)
{
	return folded(path, text_of("--interpreter-frames %s", selection));
}

/* One recording of all scenes. */
static const char *scenes_path(void)
{
	static const char *path;
	require_root();
	return path = path ?: record(RECORD_OPTIONS " --off-cpu -- %s " SCENES, python());
}

static const char *samples(void)
{
	static const char *text;
	return text = text ?: whole_stacks(scenes_path(), "");
}

/* Asserts that all samples in which the scene spins have the stack. */
#define assert_scene(stacks, scene, pattern) assert_share(stacks, ";scene_" scene SPIN, MAIN "scene_" scene pattern, 1)

#define METHOD MAIN "scene_method" THEN "Outer\\.Inner\\.__init__" THEN "Outer\\.wrapped" SPIN

TEST(the_layout_is_that_of_the_headers)
{
	if (access(text_of("%s/Python.h", interpreter()->headers), R_OK) != 0)
		cannot_run("the interpreter's headers are not installed");
	AUTO(binary_free) struct binary *binary = open_binary(interpreter()->executable);
	struct exports exports = exports_of(binary);
	if (!python_is_interpreter(&exports)) {
		binary_free(binary);
		binary = open_binary(interpreter()->library);
	}
	struct python_build build;
	assert_ok(python_build_read(binary, &build));
	check_python_offsets(&build.layout, interpreter()->headers);
}

TEST(line_tables_give_the_lines_that_the_interpreter_gives)
{
	char *at = (char *)run_ok("%s tests/workloads/python/line_tables.py", python()).out;
	size_t checked_count = 0;
	for (; *at++ == 'x'; at++) {
		AUTO_ARRAY(uint8_t) table = NULL;
		for (; *at != ' '; at += 2)
			arrput(table, (uint8_t)strtoul((char[]){ at[0], at[1], 0 }, NULL, 16));
		uint32_t first_line = (uint32_t)strtoul(at, &at, 10);
		for (int32_t position = 0; *at == ' '; position += 2, checked_count++)
			assert_int_equal(python_line_at(cursor_over(table, arrlenu(table)),
			                                interpreter()->minor_version, first_line, position),
			                 strtoul(at, &at, 10));
	}
	assert_true(checked_count > 5000);
}

TEST(a_method_has_its_qualified_name)
{
	assert_share(samples(), ";scene_method" SPIN, METHOD, 1);
	assert_int_equal(weight_of(samples(), "__init__" THEN "[A-Za-z.]*__init__" SPIN), 0);
}

TEST(frames_have_their_file_and_line)
{
	const char *rows = run_ok("spperf report %s --by line -n 100000 --json", scenes_path()).out;
	static const char *const labels[] = { "spin", "method", "caller" };
	for (size_t i = 0; i < COUNT_OF(labels); i++) {
		long line = strtol(run_ok("grep -n '# Line: %s' " SCENES, labels[i]).out, NULL, 10);
		assert_contains(rows, text_of("scenes.py:%ld", line));
	}
}

TEST(stacks_lead_through_generators_and_coroutines)
{
	assert_scene(samples(), "generator", THEN "outer_generator" THEN "inner_generator" SPIN);
	assert_scene(samples(), "coroutine",
	             THEN "BaseEventLoop\\.run_forever" THEN "outer_coroutine" THEN "inner_coroutine" SPIN);
}

TEST(callbacks_lie_inside_the_c_code_that_calls_them)
{
	assert_scene(samples(), "callback", THEN "ffi_call" THEN "_*qsort(_r)?" THEN "compare" THEN "sort_key" SPIN);
	assert_share(samples(), ";on_c_thread", ";start_thread;.*;on_c_thread[; ]", 1);
}

TEST(a_call_that_is_just_starting_has_no_stale_frames)
{
	assert_share(samples(), ";brief", MAIN "scene_entries" THEN "brief(_generator)?[; ]", 1);
	assert_int_equal(weight_of(samples(), ";brief.*;brief"), 0);
}

TEST(names_of_every_string_kind_become_utf_8)
{
	assert_scene(samples(), "names", THEN "<module> \\(naïve.py\\);(.*;)?café" THEN "函数" THEN "𠀀" SPIN);
}

TEST(the_default_recursion_limit_fits_and_a_deeper_stack_is_truncated)
{
	const char *line = strstr(samples(), ";scene_deep;");
	size_t most_count = 0;
	for (; line; line = strstr(line + 1, ";scene_deep;")) {
		size_t count = 0;
		for (const char *at = line, *end = strchr(line, '\n'); (at = strstr(at + 1, ";descend")) && at < end;)
			count++;
		most_count = MAX(most_count, count);
	}
	assert_int_equal(most_count, 991);
	assert_share(samples(), ";sink;(.*;)?spin[; ]", "^[^;]+;\\[truncated\\];", 1);
}

TEST(a_forked_child_has_frames)
{
	assert_scene(samples(), "fork", THEN "in_child" SPIN);
}

TEST(a_sub_interpreter_lies_inside_its_caller)
{
	assert_share(samples(), ";in_interpreter", MAIN "scene_interpreter" THEN "<module>" THEN "in_interpreter[; ]",
	             1);
}

TEST(freed_code_never_gets_the_name_of_its_successor)
{
	assert_true(weight_of(samples(), ";call_even" SPIN) > 0 && weight_of(samples(), ";call_odd" SPIN) > 0);
	assert_int_equal(weight_of(samples(), ";call_even" THEN "made_1|;call_odd" THEN "made_0"), 0);
	assert_share(samples(), ";call_(even|odd)" SPIN, ";(made_[01]|\\[unknown function\\])" SPIN, 1);
}

TEST(a_wait_for_the_gil_is_named)
{
	const char *waits = whole_stacks(scenes_path(), "--profile off-cpu");
	if (interpreter()->is_free_threaded) {
		assert_int_equal(weight_of(waits, ";want_gil" THEN "\\[waiting for the GIL\\]"), 0);
		return;
	}
	assert_true(weight_of(waits, MAIN "scene_gil" THEN "want_gil" THEN "\\[waiting for the GIL\\];") > 0);
	assert_true(weight_of(waits, ";want_gil;.*(sleep|select)") > 0);
	assert_int_equal(weight_of(waits, "\\[waiting for the GIL\\];.*(nanosleep|select)"), 0);
	/* Such a wait times out every 5 ms, and must not count as a sleep for that. */
	ARRAY(struct named_event) events = read_named_events(scenes_path());
	FOR_EACH(named, events)
		if (named->event.kind == EVENT_WAIT && strstr(named->stack, "[waiting for the GIL]"))
			assert_int_not_equal(named->event.wait_kind, WAIT_SLEEP);
}

TEST(only_the_thread_that_collects_is_in_a_collection)
{
	if (!interpreter()->is_free_threaded)
		assert_true(weight_of(samples(), MAIN "scene_collection" THEN "\\[garbage collection\\]") > 0);
	assert_true(weight_of(samples(), ";beside_finalizer") > 0);
	assert_int_equal(weight_of(samples(), ";beside_finalizer;.*\\[garbage collection\\]"), 0);
}

TEST(a_running_program_has_frames_in_samples_waits_and_allocations)
{
	require_root();
	struct child server = start("%s " SCENES " serve", python());
	await_output(&server, "ready");
	const char *path = record(RECORD_OPTIONS " --off-cpu --alloc -d 0.4 -p %d", server.pid);
	stop(&server, SIGKILL);
	assert_share(whole_stacks(path, ""), ";spin", MAIN "scene_serve" THEN "allocate" SPIN, 1);
	assert_true(weight_of(whole_stacks(path, "--profile off-cpu"),
	                      ";start_thread;.*;stay_blocked" THEN "Event\\.wait") > 0);
	assert_share(whole_stacks(path, "--profile alloc"), "", MAIN "scene_serve" THEN "allocate[; ]", 0.99);
}

/*
 * The stacks of a stripped interpreter whose files are visible only in its own mount namespace. It is a shared library,
 * if the build has one. It runs with -X perf, which versions before 3.12 ignore.
 */
static const char *container_samples(void)
{
	static const char *text;
	if (text)
		return text;
	require_root();
	const struct interpreter *facts = interpreter();
	const char *directory =
		access(facts->library, R_OK) != 0
			? build_in("container", "strip -o python %s", facts->executable)
			: build_in("container",
	                           "strip -o $(basename %s) %s && echo 'int Py_BytesMain(int, char **); "
	                           "int main(int n, char **a) { return Py_BytesMain(n, a); }' | "
	                           "cc -o python -x c - -x none libpython*",
	                           facts->library, facts->library);
	run_ok("cp " SCENES " %s && cd %s && spperf record -o ../container.data " RECORD_OPTIONS
	       " -- unshare -m --pid --fork sh -c 'mount -t tmpfs none /tmp && cp * /tmp && cd /tmp && "
	       "LD_LIBRARY_PATH=/tmp:%s/lib PYTHONHOME=%s exec ./python -X perf scenes.py method callback'",
	       directory, directory, facts->home, facts->home);
	return text = whole_stacks(text_of("%s/../container.data", directory), "");
}

TEST(a_stripped_shared_library_in_a_container_has_frames)
{
	assert_share(container_samples(), ";scene_method" SPIN, METHOD, 1);
}

TEST(perf_trampolines_are_unwound_and_dropped)
{
	assert_scene(container_samples(), "callback", THEN "ffi_call" THEN "compare" THEN "sort_key" SPIN);
	assert_int_equal(weight_of(container_samples(), "(py::|\\[jit).*;spin"), 0);
}

TEST(without_bpf_there_is_a_notice)
{
	require_root();
	const char *path = fresh_recording_path();
	assert_contains(run_ok("%s spperf record -o %s -- %s " SCENES " method", built_path("workloads/without_bpf"),
	                       path, python())
	                        .err,
	                "Python programs have only native frames");
	assert_lacks(whole_stacks(path, ""), "[unknown function]");
}

/* One recording of two imitations of Python that are built with musl: one of 3.11, and one of a future version. */
static const char *imitations_path(const char **messages)
{
	static const char *path, *errors;
	require_root();
	require_program("musl-gcc");
	if (!path) {
		const char *known = scratch_path("known"), *future = scratch_path("future");
		const char *command = "musl-gcc -O1 -rdynamic tests/workloads/python/imitation.c";
		run_ok("%s -o %s && %s -DMINOR_VERSION=99 -o %s", command, known, command, future);
		path = fresh_recording_path();
		errors = run_ok("spperf record --off-cpu -o %s -- sh -c '%s & %s; wait'", path, known, future).err;
	}
	*messages = errors;
	return path;
}

TEST(a_wait_for_the_gil_is_named_with_musl)
{
	const char *messages, *waits = whole_stacks(imitations_path(&messages), "--profile off-cpu");
	assert_true(weight_of(waits, "^known;.*\\[waiting for the GIL\\];.*pthread_cond_timedwait") > 0);
	assert_int_equal(weight_of(waits, "\\[waiting for the GIL\\];.*sem_timedwait"), 0);
	assert_true(weight_of(waits, "^known;.*sem_timedwait") > 0);
}

TEST(an_unknown_version_gives_native_frames_and_a_notice)
{
	const char *messages, *waits = whole_stacks(imitations_path(&messages), "--profile off-cpu");
	assert_contains(messages, "future has only native frames, because it is Python 3.99");
	assert_true(weight_of(waits, "^future;.*main;.*pthread_cond_timedwait") > 0);
	assert_int_equal(weight_of(waits, "^future;.*\\[waiting for the GIL\\]"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_layout_is_that_of_the_headers),
		cmocka_unit_test(line_tables_give_the_lines_that_the_interpreter_gives),
		cmocka_unit_test(a_method_has_its_qualified_name),
		cmocka_unit_test(frames_have_their_file_and_line),
		cmocka_unit_test(stacks_lead_through_generators_and_coroutines),
		cmocka_unit_test(callbacks_lie_inside_the_c_code_that_calls_them),
		cmocka_unit_test(a_call_that_is_just_starting_has_no_stale_frames),
		cmocka_unit_test(names_of_every_string_kind_become_utf_8),
		cmocka_unit_test(the_default_recursion_limit_fits_and_a_deeper_stack_is_truncated),
		cmocka_unit_test(a_forked_child_has_frames),
		cmocka_unit_test(a_sub_interpreter_lies_inside_its_caller),
		cmocka_unit_test(freed_code_never_gets_the_name_of_its_successor),
		cmocka_unit_test(a_wait_for_the_gil_is_named),
		cmocka_unit_test(only_the_thread_that_collects_is_in_a_collection),
		cmocka_unit_test(a_running_program_has_frames_in_samples_waits_and_allocations),
		cmocka_unit_test(a_stripped_shared_library_in_a_container_has_frames),
		cmocka_unit_test(perf_trampolines_are_unwound_and_dropped),
		cmocka_unit_test(a_wait_for_the_gil_is_named_with_musl),
		cmocka_unit_test(without_bpf_there_is_a_notice),
		cmocka_unit_test(an_unknown_version_gives_native_frames_and_a_notice),
	};
	return RUN_TESTS(tests);
}
