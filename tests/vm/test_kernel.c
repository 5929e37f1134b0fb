/* Tests what depends on the kernel's version, such as the kprobes that replace tracepoints which a kernel lacks. */
#include <signal.h>

#include "tests/support/profile.h"
#include "tests/support/transcript.h"

#define SLEEP "^stacks;_start;.*;main;run_sleep;.*hrtimer_nanosleep_\\[k\\]"

TEST(the_last_spans_arrive_from_threads_that_exit_exec_or_are_killed)
{
	struct transcript transcript = transcribe_command(
		0, "sh -c 'for way in _exit exec kill; do %s ending $way; done; true'", built_path("workloads/marked"));
#define SPANS "sleeper{ } leaver{ } outer{ inner{ } }"
	assert_string_equal(transcript.text, SPANS " " SPANS " " SPANS);
	assert_int_equal(transcript.lost_events, 0);
}

TEST(a_sleep_has_its_stack_and_its_length)
{
	const char *waits =
		folded(record("--off-cpu -- %s 500 sleep", built_path("workloads/stacks")), "--profile off-cpu");
	assert_between(weight_of(waits, SLEEP), 0.49e9, 1.5e9);
}

TEST(a_wait_that_outlasts_the_recording_has_its_stack)
{
	struct child sleeper = start_workload("stacks 600000 sleep");
	const char *waits = folded(record("--off-cpu -d 500ms -p %d", sleeper.pid), "--profile off-cpu");
	stop(&sleeper, SIGKILL);
	assert_share(waits, "", SLEEP, 1);
	assert_true(weight_of(waits, SLEEP) > 0.3e9);
}

TEST(uprobes_give_allocations_and_spans)
{
	const char *path =
		record("--alloc --span-func switch_to -- %s 1 coroutine coroutine", built_path("workloads/stacks"));
	/*
	 * Each coroutine allocates a stack of 256 KiB. Allocations are sampled, but one of that size is rarely missed.
	 */
	assert_string_equal(transcribe(path).text, "switch_to{ } switch_to{ }");
	assert_share(folded(path, "--profile alloc"), ";switch_to", "^stacks;_start;.*;main;run_coroutine;switch_to",
	             1);
}

/* Before Linux 6.4, vhost's worker is a kernel thread outside the process. */
static bool has_vhost_thread(pid_t pid)
{
	return strstr(run_ok("cat /proc/%d/task/*/comm", pid).out, "vhost-");
}

TEST(the_workers_of_io_uring_and_vhost_have_only_kernel_frames)
{
	/* The file of a module is empty if that module is built into the kernel. */
	run_ok("cd /modules && for m in tun tap vhost_iotlb vhost vhost_net; do [ ! -s $m.ko ] || insmod $m.ko; done");
	struct child target = start_workload("kernel_workers");
	bool has_vhost = has_vhost_thread(target.pid);
	const char *waits = folded(record("--off-cpu -d 300ms -p %d", target.pid), "--profile off-cpu");
	stop(&target, SIGKILL);
	assert_share(waits, "^iou-sqp", "^[^;]+(;[^;]+_\\[k\\])+ ", 1);
	if (has_vhost)
		assert_share(waits, "^vhost-", "^[^;]+(;[^;]+_\\[k\\])+ ", 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_last_spans_arrive_from_threads_that_exit_exec_or_are_killed),
		cmocka_unit_test(a_sleep_has_its_stack_and_its_length),
		cmocka_unit_test(a_wait_that_outlasts_the_recording_has_its_stack),
		cmocka_unit_test(uprobes_give_allocations_and_spans),
		cmocka_unit_test(the_workers_of_io_uring_and_vhost_have_only_kernel_frames),
	};
	return RUN_TESTS(tests);
}
