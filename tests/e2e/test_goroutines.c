/*
 * Tests that spans, requests and waits follow goroutines. The expected values come from the design of
 * tests/workloads/goroutines/server.go. $SPPERF_TEST_GO names a `go` command to build that with, in place of make's.
 */
#include <signal.h>
#include <unistd.h>

#include "tests/support/probed.h"

#define ROUNDS 4
#define REQUESTS_PER_ROUND 34

#define FUNCTIONS "--span-func main.handle --span-func main.slowHash --span-func main.awaitReport --span-func main.nap"
#define TICKETS "--span-func ticket=main.openTicket,main.closeTicket,id=arg0"

#define HANDLER_CPU "--span main.handle --profile cpu"
/* This leaves out the time that has no samples, as when a hypervisor took the CPU. */
#define AWAITED "\\[waiting for goroutine\\];main\\."
#define MUTEX_WAIT "main.lookup;sync.\\(\\*Mutex\\).Lock"

static const char *server(void)
{
	static const char *path;
	require_loopback();
	const char *go = getenv("SPPERF_TEST_GO");
	if (!path && go && *go) {
		run_ok("CGO_ENABLED=0 %s build -ldflags='-s -w' -o %s tests/workloads/goroutines/server.go", go,
		       scratch_path("server"));
		path = scratch_path("server");
	}
	path = path ?: built_path("workloads/goroutines/server");
	if (access(path, X_OK) != 0)
		cannot_run("go is not installed");
	return path;
}

static const char *with_scheduler(void)
{
	static const char *path;
	return path = path ?: record("--buffer-size 32M --requests --runtime-spans " FUNCTIONS " -- %s", server());
}

static const char *without_scheduler(void)
{
	static const char *path;
	return path = path ?: record("--buffer-size 32M --off-cpu " FUNCTIONS " " TICKETS " -- %s", server());
}

static void check_samples_of_spans(const char *path)
{
	assert_int_equal(span_count(path, "main.handle"), ROUNDS * REQUESTS_PER_ROUND);
	assert_int_equal(span_count(path, "main.slowHash"), ROUNDS);
	double all_ns = weight_of(folded(path, "--profile cpu"), "main.slowHash;main.compute");
	assert_true(all_ns > 0);
	const char *inner = folded(path, "--span main.slowHash --profile cpu"), *outer = folded(path, HANDLER_CPU);
	assert_between(weight_of(inner, "main.slowHash;main.compute"), all_ns, all_ns);
	assert_between(weight_of(outer, "main.slowHash;main.compute"), all_ns, all_ns);
	/* These run at the same time as the spans, and often on the same threads. */
	assert_lacks(outer, "main.rebuildCache");
	assert_lacks(folded(path, "--span main.awaitReport --profile cpu"), "main.renderReport");
}

TEST(a_span_has_all_the_samples_of_its_goroutine_and_no_others)
{
	check_samples_of_spans(without_scheduler());
	check_samples_of_spans(with_scheduler());
}

TEST(a_request_has_the_samples_of_the_function_spans_inside_it)
{
	double all_ns = weight_of(folded(with_scheduler(), "--profile cpu"), "main.slowHash;main.compute");
	const char *profile = folded(with_scheduler(), "--span 'http request' --profile cpu");
	assert_between(weight_of(profile, "main.slowHash;main.compute"), all_ns, all_ns);
}

TEST(a_pair_has_the_samples_of_the_call_that_begins_it)
{
	const char *path = without_scheduler();
	assert_int_equal(span_count(path, "ticket"), ROUNDS);
	double all_ns = weight_of(folded(path, "--profile cpu"), "main.openTicket;main.compute");
	assert_true(all_ns > 0);
	assert_between(weight_of(folded(path, "--span ticket --profile cpu"), "main.openTicket;main.compute"), all_ns,
	               all_ns);
}

TEST(without_the_scheduler_parked_time_is_estimated_and_said_to_be)
{
	assert_share(folded(without_scheduler(), "--span main.nap --profile wall"), "", "goroutine not running", 0.5);
	struct outcome explained = run_ok("spperf explain %s --span main.handle 2>&1", without_scheduler());
	assert_contains(explained.out, "--runtime-spans");
	assert_lacks(explained.out, "SPPERF_");
}

TEST(a_wait_for_a_mutex_leads_through_the_other_waiters_to_the_holder)
{
	const char *spans[] = { "main.handle", "'http request'" };
	double holder_ns = weight_of(folded(with_scheduler(), "--profile cpu"), "main.rebuildCache;main.compute");
	for (size_t i = 0; i < 2; i++) {
		const char *profile = folded(with_scheduler(), text_of("--span %s --profile critical-path", spans[i]));
		/* Each of the three waiters has the holder's samples, although the holder wakes only one of them. */
		assert_true(weight_of(profile, MUTEX_WAIT ".*" AWAITED ".*main.rebuildCache") > 1.5 * holder_ns);
		assert_share(profile, MUTEX_WAIT ".*" AWAITED, "main.rebuildCache", 0.7);
	}
	const char *text = run_ok("spperf explain %s --span 'http call'", with_scheduler()).out;
	assert_contains(text, "on a sync.Mutex in main.handle > main.lookup");
	assert_contains(text, "main.rebuildCache");
}

TEST(a_wait_for_a_channel_leads_from_a_new_goroutine_to_its_creator)
{
	const char *path = with_scheduler();
	assert_share(folded(path, "--span main.awaitReport --profile critical-path"), AWAITED, "main.renderReport",
	             0.5);
	assert_share(folded(path, "--span main.awaitReport --profile wall"), "runtime.gopark",
	             "runtime.main;main.main;main.awaitReport;runtime.chanrecv1;", 1);
}

TEST(a_sleep_is_counted_once_and_no_idle_thread_is)
{
	const char *path = with_scheduler();
	double total_ns = json_number_at(span_row(path, "main.nap"), "total_ns");
	const char *profile = folded(path, "--span main.nap --profile wall");
	assert_between(weight_of(profile, ""), 0.99 * total_ns, 1.01 * total_ns);
	assert_between(weight_of(profile, "main.nap;time.Sleep;runtime.gopark"), 0.5 * total_ns, total_ns);
	assert_lacks(folded(path, "--profile off-cpu"), "runtime.schedule;runtime.findRunnable;runtime.stopm");
}

TEST(the_pauses_of_collections_are_told_from_other_pauses)
{
	/* Each collection stops the world twice. The runtime may collect more often than it is asked to. */
	assert_between((double)span_count(with_scheduler(), "go gc"), 2 * ROUNDS, 4 * ROUNDS);
	assert_lacks(run_ok("spperf explain %s", with_scheduler()).out, "go gc: ");
	/* GOMAXPROCS() stops the world too, if it changes the number. */
	assert_between((double)span_count(with_scheduler(), "go stop the world"), ROUNDS, ROUNDS + 1);
}

TEST(a_goroutine_that_is_still_parked_at_the_end_has_its_stack)
{
	struct child target = start("%s hang", server());
	await_output(&target, "ready");
	const char *path = fresh_recording_path();
	struct child recorder =
		start_recording(path, "--runtime-spans --unwind fp --span-func main.lookup -p %d", target.pid);
	kill(target.pid, SIGUSR1);
	await_output(&target, "hanging");
	struct outcome outcome = stop(&recorder, SIGINT);
	assert_int_equal(stop(&target, SIGKILL).status, 128 + SIGKILL);
	assert_int_equal(outcome.status, 0);
	assert_lacks(outcome.err, "--runtime-spans");
	assert_share(folded(path, "--span main.lookup --profile lock"), "", "main.main;main.hang;" MUTEX_WAIT, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_span_has_all_the_samples_of_its_goroutine_and_no_others),
		cmocka_unit_test(a_request_has_the_samples_of_the_function_spans_inside_it),
		cmocka_unit_test(a_pair_has_the_samples_of_the_call_that_begins_it),
		cmocka_unit_test(without_the_scheduler_parked_time_is_estimated_and_said_to_be),
		cmocka_unit_test(a_wait_for_a_mutex_leads_through_the_other_waiters_to_the_holder),
		cmocka_unit_test(a_wait_for_a_channel_leads_from_a_new_goroutine_to_its_creator),
		cmocka_unit_test(a_sleep_is_counted_once_and_no_idle_thread_is),
		cmocka_unit_test(the_pauses_of_collections_are_told_from_other_pauses),
		cmocka_unit_test(a_goroutine_that_is_still_parked_at_the_end_has_its_stack),
	};
	return RUN_TESTS(tests);
}
