/* Tests the wakers and CPU holders that are not targets. */
#include <sched.h>

#include "tests/support/thread_events.h"

static uint32_t spinner_pid, sleeper_pid;

/* Records a shell without its children. It spins on one CPU with the first child, and then waits for the second. */
static ARRAY(struct named_event) events(void)
{
	static ARRAY(struct named_event) result;
	if (result)
		return result;
	require_root();
	const char *path = fresh_recording_path();
	const char *out = run_ok("spperf record -o %s --off-cpu --no-children -- taskset -c %d sh -c '"
	                         "(while :; do :; done) & echo $!; i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; "
	                         "kill $!; sleep 0.1 & echo $!; wait'",
	                         path, sched_getcpu())
	                          .out;
	char *rest;
	spinner_pid = (uint32_t)strtoul(out, &rest, 10);
	sleeper_pid = (uint32_t)strtoul(rest, NULL, 10);
	return result = read_named_events(path);
}

static unsigned count_outside_peers(enum event_kind kind, const char *name, const uint32_t *pid)
{
	unsigned count = 0;
	FOR_EACH(named, events())
		count += named->event.kind == kind && named->event.peer_pid == *pid && !named->peer_row_pid &&
		         strcmp(named->peer, name) == 0;
	return count;
}

TEST(an_outside_waker_has_only_its_name_and_its_pid)
{
	assert_int_equal(count_outside_peers(EVENT_WAIT, "sleep", &sleeper_pid), 1);
}

TEST(an_outside_cpu_holder_has_only_its_name_and_its_pid)
{
	assert_true(count_outside_peers(EVENT_CPU_HOLDER, "sh", &spinner_pid) > 0);
}

TEST(a_child_that_is_not_a_target_has_no_start)
{
	FOR_EACH(named, events())
		assert_int_not_equal(named->event.kind, EVENT_THREAD_START);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_outside_waker_has_only_its_name_and_its_pid),
		cmocka_unit_test(an_outside_cpu_holder_has_only_its_name_and_its_pid),
		cmocka_unit_test(a_child_that_is_not_a_target_has_no_start),
	};
	return RUN_TESTS(tests);
}
