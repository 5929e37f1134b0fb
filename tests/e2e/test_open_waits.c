/* Tests open waits, which are waits that have not ended when the recorder stops or is killed. */
#include <signal.h>

#include "analysis/tables/lock_table.h"
#include "tests/support/probed.h"

#define IDLE_THREAD_COUNT 5000

static void check_locks(const char *path)
{
	AUTO(recording_free) struct recording *recording = open_for_test(path);
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(recording, &(struct selection){ .profile = "lock" }, &query));
	AUTO(lock_table_free) struct lock_table *table = NULL;
	assert_ok(lock_table_of_query(query, 2, &table));
	assert_int_equal(arrlen(table->locks), 2);
	const struct lock_row *held = &table->locks[0], *released = &table->locks[1];
	const struct session *session = recording_session(recording);

	assert_string_equal(arrlast(held->waiters->path.names), "wait_for_ever");
	assert_true(held->waits == 1 && held->longest_ns == held->total_ns);
	assert_between(held->total_ns, 1e9, session->end_ns - session->start_ns);
	assert_int_equal(arrlen(held->holders), 0);

	assert_string_equal(arrlast(released->waiters->path.names), "wait_a_second");
	assert_true(released->waits == 1 && released->longest_ns == released->total_ns);
	assert_between(released->total_ns, 1e9, held->total_ns);
	assert_true(arrlen(released->holders) > 0);
}

static void record_locks(int signal_number)
{
	struct child target = start_workload("hung");
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", target.pid);
	kill(target.pid, SIGUSR1);
	await_output(&target, "released");
	await_success("spperf export %s -f folded --profile lock -o - | grep -q wait_a_second", path);
	sleep_ms(1000);
	stop(&recorder, signal_number);
	stop(&target, SIGKILL);
	assert_int_equal(json_bool_at(info_of(path), "ended_cleanly"), signal_number != SIGKILL);
	check_locks(path);
}

TEST(a_hang_is_recorded_as_one_wait_though_the_recorder_is_killed)
{
	record_locks(SIGKILL);
}

TEST(a_long_wait_counts_once_in_a_recording_that_ends_cleanly)
{
	record_locks(SIGINT);
}

/*
 * Returns the longest run of consecutive EVENT_OPEN_WAIT events that any one thread has. Sets `thread_count` to the
 * number of runs, which is one for each thread that stays idle.
 */
static unsigned most_consecutive_open_waits(const char *path, unsigned *thread_count)
{
	AUTO(recording_free) struct recording *recording = open_for_test(path);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	AUTO_FREE unsigned *counts = NEW_ARRAY(unsigned, catalog_count(recording_catalog(recording), TABLE_THREADS));
	unsigned most = 0;
	*thread_count = 0;
	for (const struct event *event; (event = event_stream_next(stream));) {
		counts[event->thread] = event->kind == EVENT_OPEN_WAIT ? counts[event->thread] + 1 : 0;
		most = MAX(most, counts[event->thread]);
		*thread_count += counts[event->thread] == 1;
	}
	return most;
}

TEST(an_idle_thread_s_open_wait_is_written_once_however_long_it_lasts)
{
	struct child target = start_workload("hung %d", IDLE_THREAD_COUNT);
	const char *path = fresh_recording_path();
	struct child recorder = start_recording(path, "--off-cpu -p %d", target.pid);
	await_success("[ $(spperf info --json %s | sed -n 's/.*\"waits\": *\\([0-9]*\\).*/\\1/p') -gt %d ]", path,
	              IDLE_THREAD_COUNT);
	sleep_ms(1200);
	stop(&recorder, SIGKILL);
	stop(&target, SIGKILL);
	unsigned thread_count;
	assert_int_equal(most_consecutive_open_waits(path, &thread_count), 1);
	assert_true(thread_count > IDLE_THREAD_COUNT);
	double expected_ns = IDLE_THREAD_COUNT * json_number_at(info_of(path), "duration_ns");
	assert_between(weight_of(folded(path, "--profile off-cpu"), ";idle;"), 0.99 * expected_ns, expected_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hang_is_recorded_as_one_wait_though_the_recorder_is_killed),
		cmocka_unit_test(a_long_wait_counts_once_in_a_recording_that_ends_cleanly),
		cmocka_unit_test(an_idle_thread_s_open_wait_is_written_once_however_long_it_lasts),
	};
	return RUN_TESTS(tests);
}
