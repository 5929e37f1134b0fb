/* `record --push`, against a stand-in for the Pyroscope server. */
#include <limits.h>
#include <signal.h>

#include "base/clock.h"
#include "tests/support/cpu_time.h"
#include "tests/support/pyroscope.h"
#include "tests/support/stalls.h"

#define SERVER(...)                                                                                                    \
	AUTO(mock_server_stop)                                                                                         \
	struct mock_server *server = mock_server_start((struct mock_server_options){ __VA_ARGS__ })

static const char *push_to(const struct mock_server *server)
{
	require_root();
	return text_of("--push %s --name shop --push-interval 200ms", mock_server_url(server));
}

/* The CPU time in these recordings, which must have been sampled at the default frequency. */
static double cpu_time_ns(const char *files)
{
	return json_number_at(json_parse(run_ok("spperf report --json %s", files).out), "total") * NS_PER_SECOND / 999;
}

TEST(the_server_gets_labelled_profiles_as_it_goes_and_no_file_is_written)
{
	SERVER(.authorization = "Bearer sesame");
	const char *directory = scratch_path("alone");
	struct outcome outcome = run_ok("mkdir %s && cd %s && SPPERF_PUSH_TOKEN=sesame spperf record %s --label "
	                                "region=eu -- sh -c 'env; %s 700; times'",
	                                directory, directory, push_to(server), built_path("workloads/split"));
	assert_contains(outcome.err, "dropped none");
	assert_lacks(outcome.err, "sesame");
	assert_lacks(outcome.out, "sesame");
	assert_string_equal(run_ok("ls -A %s", directory).out, "");
	assert_true(arrlen(mock_server_ingests(server)) >= 3);
	FOR_EACH(ingest, mock_server_ingests(server))
		assert_contains(ingest->name, "region=eu");
	assert_between((double)mock_server_total(server, "cpu") / NS_PER_SECOND / children_cpu_seconds(outcome.out),
	               0.9, 1.1);
}

TEST(pushing_combines_with_each_file_output_and_their_totals_agree)
{
	static const char *const modes[] = { "", "--rotate 300ms --keep 1000", "--flight 1m" };
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		SERVER(0);
		const char *directory = scratch_path(text_of("way%zu", i)), *files = text_of("%s/*", directory);
		run_ok("spperf record %s %s -o %s/p.data -- %s 500", push_to(server), modes[i], directory,
		       built_path("workloads/split"));
		assert_true(json_bool_at(info_of(files), "ended_cleanly"));
		assert_between((double)mock_server_total(server, "cpu") / cpu_time_ns(files), 0.995, 1.005);
	}
}

TEST(a_busy_server_is_tried_again_and_nothing_is_dropped)
{
	SERVER(.failure_count = 2, .failure_status = 503);
	const char *path = fresh_recording_path();
	assert_contains(
		run_ok("spperf record %s -o %s -- %s 300", push_to(server), path, built_path("workloads/split")).err,
		"dropped none");
	assert_between((double)mock_server_total(server, "cpu") / cpu_time_ns(path), 0.99, 1.01);
}

TEST(a_silent_server_costs_profiles_but_no_samples)
{
	SERVER(.failure_count = UINT_MAX);
	struct stalls stalls = stalls_start();
	const char *path = stalls_path(&stalls, "p.data");
	struct child recorder = start_recording(path, "%s --push-queue 1K --timeout 500ms --retries 100 -p %d",
	                                        push_to(server), stalls.child.pid);
	await_output(&recorder, "the queue is full");
	stalls_order(&stalls, "job 100");
	stalls_order(&stalls, "quit");
	struct outcome outcome = finish(&recorder);
	assert_int_equal(outcome.status, 0);
	assert_contains(without_kernel_drops(outcome.err), "nothing lost");
	assert_contains(outcome.err, "Pushed 0 profiles");
	assert_contains(outcome.err, "the server lacks ");
	assert_true(span_figure(path, "job", "max_ns") >= 100 * NS_PER_MS);
}

TEST(a_refusal_is_shown_and_a_run_that_kept_nothing_fails)
{
	SERVER(.tenant = "blue");
	struct outcome outcome =
		run("spperf record %s --push-interval 1m -- %s 100", push_to(server), built_path("workloads/split"));
	assert_int_equal(outcome.status, 1);
	assert_contains(outcome.err, "answered 401: ");
	assert_contains(outcome.err, "dropped 1\n");
	assert_contains(outcome.err, "no profile reached the server");
	assert_int_equal(mock_server_request_count(server), 1);
}

/*
 * Sends SIGINT until the recorder prints `text`. A signal counts as repeated only if it comes a second after the first.
 */
static void interrupt_until(const struct child *recorder, const char *text)
{
	for (int tries = 0; !strstr(read_whole_file(recorder->err_path, NULL), text); tries++) {
		assert_true(tries < 600);
		kill(recorder->pid, SIGINT);
		sleep_ms(50);
	}
}

TEST(a_repeated_signal_skips_symbolization_but_loses_neither_the_window_nor_a_profile)
{
	SERVER(0);
	AUTO(mock_server_stop)
	struct mock_server *silent = mock_server_start((struct mock_server_options){ .failure_count = UINT_MAX });
	const char *options = push_to(server), *stripped = scratch_path("stripped"), *path = fresh_recording_path();
	run_ok("strip -o %s %s", stripped, built_path("workloads/split"));
	struct child target = start("%s", stripped);
	await_output(&target, "ready");
	/* The symbolizer waits three seconds for the silent debuginfod server, which leaves time to interrupt it. */
	struct child recorder =
		start("env DEBUGINFOD_URLS=%s DEBUGINFOD_CACHE_PATH=%s spperf record %s --flight 1m -o %s -p %d",
	              mock_server_url(silent), scratch_path("cache"), options, path, target.pid);
	await_output(&recorder, "Recording ");
	await_cpu_time(&target, 100);
	stop(&target, SIGKILL);
	interrupt_until(&recorder, "the reading of symbols was stopped");
	struct outcome outcome = finish(&recorder);
	assert_contains(outcome.err, "dropped none");
	assert_true(mock_server_total(server, "cpu") > 0);
	assert_true(json_bool_at(info_of(path), "ended_cleanly"));
	assert_true(weight_of(folded(path, ""), "^stripped;") > 0);
	assert_contains(run_ok("spperf info %s", path).out, "some code has no names");
	assert_int_equal(outcome.status, 128 + SIGINT);
}

TEST(a_repeated_signal_ends_the_wait_for_a_silent_server)
{
	SERVER(.failure_count = UINT_MAX);
	struct child target = start_workload("split");
	struct child recorder =
		start_recording(fresh_recording_path(), "%s --timeout 1h -p %d", push_to(server), target.pid);
	await_cpu_time(&target, 50);
	stop(&target, SIGKILL);
	await_output(&recorder, "Wrote ");
	interrupt_until(&recorder, "the server lacks ");
	assert_int_equal(finish(&recorder).status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_server_gets_labelled_profiles_as_it_goes_and_no_file_is_written),
		cmocka_unit_test(pushing_combines_with_each_file_output_and_their_totals_agree),
		cmocka_unit_test(a_busy_server_is_tried_again_and_nothing_is_dropped),
		cmocka_unit_test(a_silent_server_costs_profiles_but_no_samples),
		cmocka_unit_test(a_refusal_is_shown_and_a_run_that_kept_nothing_fails),
		cmocka_unit_test(a_repeated_signal_skips_symbolization_but_loses_neither_the_window_nor_a_profile),
		cmocka_unit_test(a_repeated_signal_ends_the_wait_for_a_silent_server),
	};
	return RUN_TESTS(tests);
}
