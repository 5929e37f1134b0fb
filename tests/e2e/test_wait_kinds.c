/* Tests the kinds of waits that a stop interrupts, and of those in less common system calls. */
#include <signal.h>

#include "tests/support/profile.h"

static double time_in(const char *path, const char *thread, const char *kind)
{
	yajl_val report = json_parse(run_ok("spperf report %s --profile off-cpu --thread %s --json", path, thread).out);
	return json_number_at(report, text_of("kinds_ns.%s", kind));
}

/* Asserts that the thread's waits are of that kind, apart from the time in which it was stopped. */
static void check_kind(const char *path, const char *thread, const char *kind)
{
	yajl_val report = json_parse(run_ok("spperf report %s --profile off-cpu --thread %s --json", path, thread).out);
	const char *const kinds[] = { "lock", "io", "sleep" };
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		double time_ns = json_number_at(report, text_of("kinds_ns.%s", kinds[i]));
		if ((time_ns > 0) != (strcmp(kinds[i], kind) == 0))
			fail_msg("%s should wait as '%s', and has %.0f ns as '%s'", thread, kind, time_ns, kinds[i]);
	}
}

static void await_state(const struct child *target, char state)
{
	while (run("grep -L '^State:.%c' /proc/%d/task/*/status", state, target->pid).out[0])
		sleep_ms(10);
}

static void stop_for_a_while(const struct child *target, unsigned duration_ms)
{
	kill(target->pid, SIGSTOP);
	await_state(target, 'T');
	sleep_ms(duration_ms);
	kill(target->pid, SIGCONT);
	await_state(target, 'S');
}

static const char *target_output;

/* The target is stopped once before the recording, and again for at least 200 ms during it. */
static const char *recording(void)
{
	static const char *path;
	if (path)
		return path;
	require_root();
	struct child target = start_workload("blocked_calls");
	stop_for_a_while(&target, 0);
	path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", target.pid);
	sleep_ms(100);
	stop_for_a_while(&target, 200);
	sleep_ms(100);
	assert_int_equal(stop(&recorder, SIGINT).status, 0);
	target_output = stop(&target, SIGKILL).out;
	return path;
}

TEST(a_restarted_wait_keeps_its_kind)
{
	check_kind(recording(), "poller", "io");
	check_kind(recording(), "locker", "lock");
	check_kind(recording(), "untimed", "lock");
	check_kind(recording(), "napper", "sleep");
	check_kind(recording(), "sleeper", "sleep");
}

TEST(a_restarted_lock_wait_keeps_its_address)
{
	const char *locks = run_ok("spperf report %s --profile lock --thread locker", recording()).out;
	assert_contains(locks, text_of("%.*s", (int)strcspn(target_output, "\n"), target_output));
}

TEST(the_time_spent_stopped_is_not_charged_to_the_interrupted_call)
{
	assert_true(time_in(recording(), "poller", "other") >= 200e6);
	assert_true(time_in(recording(), "locker", "other") >= 200e6);
}

TEST(a_wait_on_several_futexes_that_times_out_is_a_sleep)
{
	assert_true(time_in(recording(), "vector", "sleep") >= 60e6);
}

#ifdef __x86_64__
TEST(a_32_bit_call_has_the_kind_of_its_64_bit_form)
{
	const char *path = recording();
	if (!strstr(target_output, "32-bit"))
		cannot_run("the kernel has no 32-bit system calls");
	check_kind(path, "locker32", "lock");
	check_kind(path, "poller32", "io");
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_restarted_wait_keeps_its_kind),
		cmocka_unit_test(a_restarted_lock_wait_keeps_its_address),
		cmocka_unit_test(the_time_spent_stopped_is_not_charged_to_the_interrupted_call),
		cmocka_unit_test(a_wait_on_several_futexes_that_times_out_is_a_sleep),
#ifdef __x86_64__
		cmocka_unit_test(a_32_bit_call_has_the_kind_of_its_64_bit_form),
#endif
	};
	return RUN_TESTS(tests);
}
