/* Tests `record --cgroup`, on cgroups that the test creates below its own cgroup. */
#include <signal.h>

#include "tests/support/profile.h"

static const char *make_cgroup(const char *name)
{
	require_root();
	struct outcome outcome =
		run("own=$(findmnt -nft cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup) && "
	            "test -e \"$own/cgroup.procs\" && mkdir \"$own/spperf-%d-%s\" && printf %%s \"$own/spperf-%d-%s\"",
	            getpid(), name, getpid(), name);
	if (outcome.status != 0)
		cannot_run("no cgroup of version 2 can be made");
	return outcome.out;
}

static void remove_cgroup(const char *cgroup)
{
	run_ok("find %s -depth -type d -exec rmdir {} +", cgroup);
}

static void run_in(const char *cgroup, const char *workload)
{
	run_ok("mkdir -p %s && echo $$ >%s/cgroup.procs && exec %s/%s", cgroup, cgroup, built_path("workloads"),
	       workload);
}

TEST(descendant_cgroups_are_recorded_at_any_depth_but_not_the_parent_or_a_sibling)
{
	const char *parent = make_cgroup("deep"), *path = fresh_recording_path(), *deepest = text_of("%s/a", parent);
	for (int level = 0; level < 40; level++)
		deepest = text_of("%s/d", deepest);
	run_ok("mkdir %s/a", parent);
	struct child recorder = start_recording(path, "--cgroup %s/a", parent);
	run_in(deepest, "stacks 50 callback");
	run_in(parent, "split 20");
	run_in(text_of("%s/b/d", parent), "split 20");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	remove_cgroup(parent);

	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "^stacks;_start;.*;in_callback") > 0);
	assert_true(weight_of(stacks, "^split") == 0);
}

TEST(a_service_is_followed_through_a_restart)
{
	const char *service = make_cgroup("service"), *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--cgroup %s", service);
	run_in(service, "split 50");
	remove_cgroup(service);
	await_output(&recorder, "is gone");
	run_ok("mkdir %s", service);
	await_output(&recorder, "was recreated");
	run_in(service, "stacks 50 callback");
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	remove_cgroup(service);

	const char *stacks = folded(path, "");
	assert_true(weight_of(stacks, "^split;_start;.*;heavy") > 0);
	assert_true(weight_of(stacks, "^stacks;_start;.*;in_callback") > 0);
}

/*
 * strace delays the recorder just before it first re-reads the cgroup's members. During that delay, the only member
 * leaves the cgroup.
 */
TEST(probes_are_removed_from_a_process_that_leaves_as_the_recording_starts)
{
	require_program("strace");
	const char *cgroup = make_cgroup("left");
	struct child target = start_workload("probed_scenes visit");
	run_ok("echo %d >%s/cgroup.procs", target.pid, cgroup);
	struct child recorder = start("strace -D -o /dev/null -e trace=ppoll -e inject=ppoll:delay_exit=500ms "
	                              "spperf record -o %s --alloc --cgroup %s",
	                              fresh_recording_path(), cgroup);
	await_output(&target, "probed");
	run_ok("echo %d >%s/../cgroup.procs", target.pid, cgroup);
	const char *out = finish(&target).out;
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	remove_cgroup(cgroup);
	assert_string_equal(out, "ready\nprobed\nclean\n");
}

/* A threaded cgroup lists no processes. The recorder must not conclude from this that its processes have left. */
TEST(a_process_in_a_threaded_cgroup_keeps_its_probes)
{
	const char *parent = make_cgroup("threaded"), *cgroup = text_of("%s/threads", parent);
	run_ok("mkdir %s && echo threaded >%s/cgroup.type", cgroup, cgroup);
	struct child target = start_workload("probed_scenes visit");
	run_ok("echo %d >%s/cgroup.procs", target.pid, cgroup);
	struct child recorder = start_recording(fresh_recording_path(), "--alloc --cgroup %s", cgroup);
	await_output(&target, "probed");
	sleep_ms(1000);
	const char *out = stop(&target, SIGKILL).out;
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	remove_cgroup(parent);
	assert_string_equal(out, "ready\nprobed\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(descendant_cgroups_are_recorded_at_any_depth_but_not_the_parent_or_a_sibling),
		cmocka_unit_test(a_service_is_followed_through_a_restart),
		cmocka_unit_test(probes_are_removed_from_a_process_that_leaves_as_the_recording_starts),
		cmocka_unit_test(a_process_in_a_threaded_cgroup_keeps_its_probes),
	};
	return RUN_TESTS(tests);
}
