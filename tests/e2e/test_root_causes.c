/*
 * Tests that `explain` finds the root of the most important planted causes. `make bench-accuracy` runs all of them. The
 * stalls here are long, so that they stand out on a noisy machine.
 */
#include <sys/resource.h>

#include "tests/support/planted.h"

static void assert_root_is_found_with_gap(const char *name, unsigned gap_ms)
{
	const struct stall_schedule schedule = { .stall_ms = 70, .gap_ms = gap_ms, .stall_count = 3 };
	struct planted_case planted = *find_planted_case(name);
	planted.truth.skips_waits_for_cpu = true;
	struct planted_result result = run_planted_case(&planted, schedule, 0);
	if (result.judgement.grade != GRADE_RIGHT) {
		fputs(result.text, stderr);
		fail_msg("%s: %s", name, result.judgement.reason);
	}
}

static void assert_root_is_found(const char *name)
{
	assert_root_is_found_with_gap(name, 60);
}

TEST(three_slow_jobs_are_three_causes)
{
	assert_root_is_found("job_system");
}

TEST(a_chain_of_semaphores_leads_to_its_first_stage)
{
	assert_root_is_found("semaphore_chain");
}

TEST(queued_requests_are_blamed_on_the_request_ahead)
{
	/* Requests keep arriving during a stall, so only a long gap leaves most of them typical. */
	assert_root_is_found_with_gap("async_queue", 250);
}

TEST(a_wait_for_the_gil_leads_to_its_holder)
{
	assert_root_is_found("python_gil");
}

TEST(a_jvm_monitor_leads_past_fellow_victims_to_its_holder)
{
	assert_root_is_found("jvm_monitor");
}

TEST(a_postgresql_row_lock_leads_to_the_idle_transaction)
{
	assert_root_is_found("postgres_row_lock");
}

TEST(loopback_tcp_leads_to_the_other_process)
{
	assert_root_is_found("loopback_tcp");
}

TEST(waitpid_leads_to_the_child)
{
	assert_root_is_found("child_process");
}

TEST(a_file_lock_leads_to_the_process_that_holds_it)
{
	assert_root_is_found("file_flock");
}

TEST(a_waker_outside_the_targets_has_its_name_and_pid)
{
	assert_root_is_found("outside_peer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(three_slow_jobs_are_three_causes),
		cmocka_unit_test(a_chain_of_semaphores_leads_to_its_first_stage),
		cmocka_unit_test(queued_requests_are_blamed_on_the_request_ahead),
		cmocka_unit_test(a_wait_for_the_gil_leads_to_its_holder),
		cmocka_unit_test(a_jvm_monitor_leads_past_fellow_victims_to_its_holder),
		cmocka_unit_test(a_postgresql_row_lock_leads_to_the_idle_transaction),
		cmocka_unit_test(loopback_tcp_leads_to_the_other_process),
		cmocka_unit_test(waitpid_leads_to_the_child),
		cmocka_unit_test(a_file_lock_leads_to_the_process_that_holds_it),
		cmocka_unit_test(a_waker_outside_the_targets_has_its_name_and_pid),
	};
	/* The workloads inherit this priority, so that other load on the machine stalls few of their requests. */
	setpriority(PRIO_PROCESS, 0, -10);
	return RUN_TESTS(tests);
}
