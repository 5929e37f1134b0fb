/* Tests that an address gets the names of the code that is really there, in moved text and across fork and exec. */
#include <signal.h>

#include "tests/support/binaries.h"
#include "tests/support/profile.h"

/* Runs the rest of the command with a private /tmp, so that no perf map is left behind. */
#define PRIVATE_TMP(command)                                                                                           \
	"unshare -m sh -c 'exec 3<%s && mount -t tmpfs none /tmp && cat <&3 >/tmp/p && chmod +x /tmp/p && " command "'"

static struct child start_moved(const char *arguments)
{
	require_root();
	struct child target = start(PRIVATE_TMP("exec /tmp/p %s"), built_path("workloads/origins/moved"), arguments);
	await_output(&target, "ready");
	return target;
}

static const char *stacks_of_moved(const char *arguments)
{
	struct child target = start_moved(arguments);
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-p %d", target.pid);
	kill(target.pid, SIGUSR1);
	await_output(&target, "done");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	assert_int_equal(stop(&target, SIGUSR1).status, 0);
	return folded(path, "");
}

/* The program has no frame pointers, so a complete stack shows that the file's unwind tables were used. */
#define MOVED_STACK "^p;_start;.*;main;hot_outer;hot_inner"

TEST(moved_text_keeps_the_names_and_unwind_tables_of_its_file)
{
	const char *const cases[] = { "protect", "memfd", "protect later", "late later", "memfd later" };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		const char *stacks = stacks_of_moved(cases[i]);
		assert_share(stacks, "", MOVED_STACK, 0.7);
		assert_lacks(stacks, "[jit");
	}
}

TEST(a_page_whose_bytes_are_not_the_files_does_not_get_its_names)
{
	const char *const cases[] = { "altered", "altered later" };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		const char *stacks = stacks_of_moved(cases[i]);
		assert_share(stacks, "", MOVED_STACK, 0.4);
		assert_share(stacks, "", ";impostor", 0.2);
		assert_lacks(stacks, "spare");
	}
}

static const char *record_scene(const char *launcher, const char *scene)
{
	require_root();
	return record("-- " PRIVATE_TMP("exec %s /tmp/p %s"), built_path("workloads/origins/forking_jit"), launcher,
	              scene);
}

/* Nearly all the time of run_NAME is in the generated function, which must be called NAME. */
static void assert_named(const char *stacks, const char *name)
{
	assert_share(stacks, text_of(";run_%s;", name), text_of(";run_%s;run_generated;%s[; ]", name, name), 0.8);
}

static void assert_unnamed(const char *stacks)
{
	assert_share(stacks, ";run_unnamed;", ";run_unnamed;run_generated;\\[jit [0-9]+\\]\\+0x", 0.8);
}

/* The child also changes its user after the fork, and the family lives in a pid namespace. */
TEST(a_child_has_its_own_names_and_those_that_its_ancestors_had_at_the_fork)
{
	const char *stacks = folded(record_scene("unshare --pid --fork", "family"), "");
	assert_named(stacks, "from_parent");
	assert_named(stacks, "from_child");
	assert_named(stacks, "from_grandchild");
	assert_named(stacks, "replacement");
	assert_unnamed(stacks);
	assert_lacks(stacks, "parent_after_fork");
}

TEST(a_worker_that_was_forked_before_the_recording_has_its_parents_names)
{
	require_root();
	struct child server = start(PRIVATE_TMP("exec /tmp/p worker"), built_path("workloads/origins/forking_jit"));
	await_output(&server, "ready");
	pid_t worker = (pid_t)strtol(read_whole_file(server.out_path, NULL), NULL, 10);
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-p %d", worker);
	kill(worker, SIGUSR1);
	finish(&server);
	assert_int_equal(finish(&recorder).status, 0);
	assert_named(folded(path, ""), "from_parent");
}

TEST(code_in_shared_memory_has_the_latest_name_in_the_parents_map)
{
	assert_named(folded(record_scene("", "shared"), ""), "from_child");
}

TEST(the_map_of_the_program_before_an_exec_names_nothing_after_it)
{
	const char *path = record_scene("", "exec");
	assert_named(folded(path, ""), "from_parent");
	assert_unnamed(folded(path, ""));
	assert_contains(run_ok("spperf info --json %s", path).out, "an earlier program with the same pid wrote it");
}

TEST(unnamed_code_from_a_file_gets_the_advice_that_fits_the_file)
{
	const char *other = run_ok("spperf info --json %s", record_scene("", "file /tmp/other.dll")).out;
	assert_contains(other, "code in /tmp/other.dll has no names, because that is not an ELF file");
	assert_lacks(other, "ReadyToRun");

	const char *runtime = build_in("dotnet", "gcc -shared -fPIC $S/library.c -o libcoreclr.so");
	const char *launcher = "env LD_PRELOAD=/tmp/libcoreclr.so";
	const char *path = record("-- sh -c 'exec \"$@\" 4<%s/libcoreclr.so' - " PRIVATE_TMP(
					  "cat <&4 >/tmp/libcoreclr.so && exec %s /tmp/p file /tmp/System.dll"),
	                          runtime, built_path("workloads/origins/forking_jit"), launcher);
	assert_contains(run_ok("spperf info --json %s", path).out, "DOTNET_ReadyToRun=0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(moved_text_keeps_the_names_and_unwind_tables_of_its_file),
		cmocka_unit_test(a_page_whose_bytes_are_not_the_files_does_not_get_its_names),
		cmocka_unit_test(a_child_has_its_own_names_and_those_that_its_ancestors_had_at_the_fork),
		cmocka_unit_test(a_worker_that_was_forked_before_the_recording_has_its_parents_names),
		cmocka_unit_test(code_in_shared_memory_has_the_latest_name_in_the_parents_map),
		cmocka_unit_test(the_map_of_the_program_before_an_exec_names_nothing_after_it),
		cmocka_unit_test(unnamed_code_from_a_file_gets_the_advice_that_fits_the_file),
	};
	return RUN_TESTS(tests);
}
