/* Tests symbolizing JIT code with jitdump files. The workload gets a private /tmp, so that it leaves no files. */
#include <signal.h>

#include "tests/support/profile.h"

static const char *command_in(const char *namespaces, const char *arguments)
{
	require_root();
	return text_of("unshare -m %s sh -c 'exec 3<%s && mount -t tmpfs none /tmp && cat <&3 >/tmp/p && "
	               "chmod +x /tmp/p && exec /tmp/p %s'",
	               namespaces, built_path("workloads/jit_dump"), arguments);
}

/* Every sample in generated code must have the right name, even the last one before its address is reused. */
static void check_steps(const char *path)
{
	const char *stacks = folded(path, "");
	const char *const steps[][2] = {
		{ "first", "first" }, { "second", "second" }, { "moved", "second" }, { "child", "second" }
	};
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		assert_share(stacks, text_of(";run_%s;([a-z]+_code|from_map|\\[jit)", steps[i][0]),
		             text_of("^p;_start;.*;main;run_%s;%s_code", steps[i][0], steps[i][1]), 1);
	assert_contains(run_ok("spperf report --by line %s", path).out, "shop.src:7 first_code");
	assert_lacks(run_ok("spperf info %s", path).out, ".dump");
}

TEST(code_in_a_container_has_the_name_that_held_at_each_sample)
{
	check_steps(record("-- %s", command_in("--pid --fork", "")));
}

TEST(a_jitdump_is_found_on_attach_and_its_times_are_read_in_the_time_namespace_of_the_process)
{
	require_root();
	if (run("unshare --time true").status != 0)
		cannot_run("the kernel has no time namespaces");
	struct child target = start("%s", command_in("--time --monotonic 5000", "wait"));
	await_output(&target, "ready");
	assert_contains(run("spperf doctor -p %d", target.pid).out, ".dump has symbols");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "-p %d", target.pid);
	assert_int_equal(stop(&target, SIGUSR1).status, 0);
	assert_int_equal(finish(&recorder).status, 0);
	check_steps(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_in_a_container_has_the_name_that_held_at_each_sample),
		cmocka_unit_test(
			a_jitdump_is_found_on_attach_and_its_times_are_read_in_the_time_namespace_of_the_process),
	};
	return RUN_TESTS(tests);
}
