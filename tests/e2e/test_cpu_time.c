/* Tests the check of the samples against the kernel's count of CPU time, and the reasons given for having no samples.
 */
#include <signal.h>

#include "tests/support/profile.h"

#define SPLIT built_path("workloads/split")
#define MISMATCH "CPU time is off"

/* Runs a command in which the sampler never fires, and spperf is not told so. */
#define DEAF text_of("env PRETEND_DEAF=1 LD_PRELOAD=%s", built_path("workloads/pretend.so"))
#define USER_ONLY                                                                                                      \
	text_of("env PRETEND_USER_ONLY=1 LD_PRELOAD=%s %s", built_path("workloads/pretend.so"),                        \
	        built_path("workloads/without_bpf"))

/* Returns the messages of `spperf record`. `wrapper` is the command that runs it, if any. */
static const char *messages_of(const char *wrapper, const char *path, const char *arguments)
{
	require_root();
	return run_ok("%s spperf record -o %s %s", wrapper, path ?: fresh_recording_path(), arguments).err;
}

static double counted_ms(const char *messages, const char *subject)
{
	static const char before[] = "the kernel counted ";
	assert_contains(messages, subject);
	const char *figure = strstr(strstr(messages, subject), before);
	assert_non_null(figure);
	char *unit;
	double value = strtod(figure + strlen(before), &unit);
	return strncmp(unit, " s", 2) == 0 ? 1000 * value : value;
}

TEST(a_child_that_has_exited_is_named_with_both_figures_by_record_and_by_readers)
{
	const char *path = fresh_recording_path();
	const char *messages = messages_of(DEAF, path, text_of("-- sh -c '%s 300; true'", SPLIT));
	assert_between(counted_ms(messages, "(split) add up to 0 ns"), 290, 400);
	assert_contains(messages, "cpu-clock never fired");
	assert_lacks(messages, "idle");
	assert_contains(run_ok("spperf report %s", path).err, "(split) add up to 0 ns");
}

TEST(short_lived_processes_are_compared_as_a_group)
{
	const char *command = text_of("-- sh -c 'for i in $(seq 20); do %s 10; done'", SPLIT);
	assert_true(counted_ms(messages_of(DEAF, NULL, command), "short-lived processes add up to 0 ns") > 100);
	assert_lacks(messages_of("", NULL, command), MISMATCH);
}

TEST(time_from_before_the_recording_is_left_out)
{
	assert_lacks(messages_of("", NULL, text_of("--delay 400ms -- %s 500", SPLIT)), MISMATCH);
}

TEST(an_idle_target_and_a_stopped_one_are_told_apart)
{
	struct child target = start_workload("waits forever");
	const char *arguments = text_of("-d 100ms -p %d", target.pid);
	assert_contains(messages_of("", NULL, arguments), "no samples: the target was idle");
	kill(target.pid, SIGSTOP);
	assert_contains(messages_of("", NULL, arguments),
	                text_of("no samples: process %d is stopped by a signal", target.pid));
	stop(&target, SIGKILL);
}

TEST(a_short_run_and_a_rare_event_are_not_called_idle)
{
	assert_contains(messages_of(built_path("workloads/without_bpf"), NULL, "-F 1 -- true"),
	                "no samples: the target used only");
	assert_contains(messages_of("", NULL, "-e alignment-faults -- true"),
	                "the kernel reported no alignment-faults");
}

TEST(time_in_the_kernel_is_no_difference_where_it_is_not_sampled)
{
	const char *messages =
		messages_of(USER_ONLY, NULL, "-F 100 -- dd if=/dev/urandom of=/dev/null bs=16M count=10");
	assert_lacks(messages, MISMATCH);
	assert_lacks(messages, "idle");
}

TEST(a_privileged_program_is_the_reason_even_if_it_exits_at_once)
{
	require_root();
	const char *program = scratch_path("privileged");
	run_ok("install -o 65534 -m 4755 /bin/true %s", program);
	if (run("findmnt -n -o OPTIONS -T %s | grep -w nosuid", program).status == 0)
		cannot_run("the temporary directory is mounted nosuid");
	const char *wrapper = text_of("env -u SUDO_UID %s", built_path("workloads/without_bpf"));
	assert_contains(messages_of(wrapper, NULL, text_of("-F 10 -- %s", program)),
	                "no samples: the kernel ended the sampling");
}

TEST(a_command_that_leaves_a_daemon_is_reported)
{
	assert_contains(messages_of("", NULL, "-- sh -c 'sleep 3 >/dev/null 2>&1 &'"), "running, as a daemon does");
}

TEST(time_that_a_modifier_leaves_out_is_no_difference)
{
	assert_lacks(messages_of("", NULL, text_of("-e cpu-clock:k -- %s 200", SPLIT)), MISMATCH);
	const char *messages =
		messages_of("", NULL, "-e cpu-clock:u -- dd if=/dev/urandom of=/dev/null bs=16M count=4");
	assert_lacks(messages, MISMATCH);
	assert_lacks(messages, "never fired");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_child_that_has_exited_is_named_with_both_figures_by_record_and_by_readers),
		cmocka_unit_test(short_lived_processes_are_compared_as_a_group),
		cmocka_unit_test(time_from_before_the_recording_is_left_out),
		cmocka_unit_test(an_idle_target_and_a_stopped_one_are_told_apart),
		cmocka_unit_test(a_short_run_and_a_rare_event_are_not_called_idle),
		cmocka_unit_test(time_in_the_kernel_is_no_difference_where_it_is_not_sampled),
		cmocka_unit_test(a_privileged_program_is_the_reason_even_if_it_exits_at_once),
		cmocka_unit_test(a_command_that_leaves_a_daemon_is_reported),
		cmocka_unit_test(time_that_a_modifier_leaves_out_is_no_difference),
	};
	return RUN_TESTS(tests);
}
