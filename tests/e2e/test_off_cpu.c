/* Tests `record --off-cpu` against a workload that measures its own waits. */
#include <signal.h>

#include "recording/reader.h"
#include "tests/support/profile.h"

/* The recording that most tests share, and the wait times that its workload printed. */
static const char *path, *measured;

/* Totals over the waits whose stacks contain a given function. */
struct waits {
	double total_ns;
	double blocked_ns[WAIT_KIND_END];
	double runnable_ns;
	unsigned exact_count;
	unsigned sampled_count;
	/* The blocked time of the longest wait, and the name of the thread that ended that wait. */
	uint64_t longest_ns;
	const char *waker;
};

static bool stack_contains(const struct catalog *catalog, stack_id stack, const char *function)
{
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(catalog, stack, &frames);
	FOR_EACH(frame, frames)
		if (strcmp(catalog_frame_name(catalog, *frame), function) == 0)
			return true;
	return false;
}

static void record_once(void)
{
	require_root();
	if (measured)
		return;
	path = fresh_recording_path();
	measured = run_ok("spperf record --off-cpu -o %s -- %s", path, built_path("workloads/waits")).out;
}

static struct waits waits_in(const char *function)
{
	record_once();
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open(&path, 1, &recording));
	const struct catalog *catalog = recording_catalog(recording);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	struct waits waits = { 0 };
	for (const struct event *event; (event = event_stream_next(stream));) {
		if (event->kind != EVENT_WAIT || !stack_contains(catalog, event->stack, function))
			continue;
		assert_false(catalog_stack(catalog, event->stack)->truncated);
		waits.total_ns += (double)event->weight;
		waits.blocked_ns[event->wait_kind] += (double)(event->duration_ns - event->runnable_ns);
		waits.runnable_ns += (double)event->runnable_ns;
		waits.exact_count += event->weight == event->duration_ns;
		waits.sampled_count += event->weight != event->duration_ns;
		if (event->duration_ns - event->runnable_ns > waits.longest_ns) {
			waits.longest_ns = event->duration_ns - event->runnable_ns;
			waits.waker =
				text_of("%s", catalog_string(catalog, catalog_thread(catalog, event->peer)->name));
		}
	}
	return waits;
}

/*
 * Compares the recorded wait time in `function` with the workload's own measurement. That measurement includes time
 * stolen by a hypervisor, so it is only a loose upper bound.
 */
static void assert_total(const char *function, double tolerance)
{
	double total_ns = waits_in(function).total_ns;
	double expected_ns = 1000 * strtod(strstr(measured, text_of("%s ", function)) + strlen(function), NULL);
	assert_between(total_ns, expected_ns * (0.85 - tolerance), expected_ns * (1.03 + tolerance));
}

TEST(each_sleep_of_2_ms_has_its_stack_and_no_waker)
{
	struct waits waits = waits_in("nap");
	assert_true(waits.exact_count >= 40);
	assert_between(waits.blocked_ns[WAIT_SLEEP], 75e6, waits.total_ns);
	assert_string_equal(waits.waker, "");
	assert_total("nap", 0);
}

TEST(a_condition_variable_wait_that_times_out_is_a_sleep)
{
	struct waits waits = waits_in("time_out");
	assert_true(waits.blocked_ns[WAIT_SLEEP] > 30e6);
	assert_true(waits.blocked_ns[WAIT_LOCK] == 0);
}

TEST(a_lock_wait_names_the_thread_that_released_the_lock)
{
	struct waits waits = waits_in("take_lock");
	assert_true(waits.blocked_ns[WAIT_LOCK] > 50e6);
	assert_string_equal(waits.waker, "holder");
	assert_total("take_lock", 0);
	assert_true(weight_of(folded(path, "--profile lock"), ";take_lock;") > 50e6);
}

TEST(a_blocking_read_is_io)
{
	assert_true(waits_in("ask").blocked_ns[WAIT_IO] > 50e6);
	assert_total("ask", 0);
}

TEST(brief_waits_are_sampled_and_their_total_is_right)
{
	struct waits waits = waits_in("ask_often");
	assert_true(waits.sampled_count > 50);
	assert_total("ask_often", 0.05);
}

TEST(being_preempted_is_runnable_time)
{
	struct waits waits = waits_in("compete");
	assert_true(waits.runnable_ns > 50e6);
	assert_true(waits.runnable_ns > 0.9 * waits.total_ns);
	assert_total("compete", 0.1);
}

TEST(a_wait_s_stack_ends_in_kernel_frames_and_has_no_bpf_frames)
{
	record_once();
	const char *stacks = folded(path, "--profile off-cpu");
	assert_true(weight_of(stacks, ";nap;.*nanosleep_\\[k\\]") > 75e6);
	assert_lacks(stacks, "bpf_");
}

TEST(a_thread_that_sleeps_throughout_counts_for_the_whole_recording)
{
	struct child target = start_workload("waits forever");
	const char *whole = record("--off-cpu -d 300ms -p %d", target.pid);
	stop(&target, SIGKILL);
	assert_between(weight_of(folded(whole, "--profile off-cpu"), "^waits;_start;.*;main;.*nanosleep"), 300e6,
	               json_number_at(info_of(whole), "duration_ns"));
}

TEST(a_wait_that_began_before_the_recording_counts_from_the_recording_s_start)
{
	struct child target = start_workload("processes family");
	const char *woken = fresh_recording_path();
	struct child recorder = start_recording(woken, "--off-cpu --no-children -p %d", target.pid);
	sleep_ms(200);
	stop(&target, SIGUSR1);
	finish(&recorder);
	assert_between(weight_of(folded(woken, "--profile off-cpu"), ";main;.*sigtimedwait"), 200e6,
	               json_number_at(info_of(woken), "duration_ns") - 90e6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_sleep_of_2_ms_has_its_stack_and_no_waker),
		cmocka_unit_test(a_condition_variable_wait_that_times_out_is_a_sleep),
		cmocka_unit_test(a_lock_wait_names_the_thread_that_released_the_lock),
		cmocka_unit_test(a_blocking_read_is_io),
		cmocka_unit_test(brief_waits_are_sampled_and_their_total_is_right),
		cmocka_unit_test(being_preempted_is_runnable_time),
		cmocka_unit_test(a_wait_s_stack_ends_in_kernel_frames_and_has_no_bpf_frames),
		cmocka_unit_test(a_thread_that_sleeps_throughout_counts_for_the_whole_recording),
		cmocka_unit_test(a_wait_that_began_before_the_recording_counts_from_the_recording_s_start),
	};
	return RUN_TESTS(tests);
}
