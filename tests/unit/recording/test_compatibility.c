/*
 * Recordings made by earlier versions must always open. Never regenerate these files: add one for each new format
 * version.
 */
#include "analysis/statistics.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

/*
 * The file is from `spperf record --off-cpu -- ./server 1`, with examples/server.c. The expected counts are those that
 * spperf and the server printed then.
 */
TEST(a_real_recording_of_format_1_opens_whole)
{
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open((const char *[]){ "tests/data/format-1.data" }, 1, &recording));
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(recording, &(struct selection){ 0 }, &query));
	struct statistics statistics;
	assert_ok(statistics_collect(query, &statistics));
	assert_int_equal(statistics.samples, 456);
	assert_int_equal(statistics.complete_stacks, 456);
	assert_int_equal(statistics.spans, 3406);
	assert_int_equal(statistics.waits, 967);
	assert_int_equal(statistics.counter_values, 851);
	statistics_deinit(&statistics);

	const char *events = list_events(recording);
	assert_contains(events,
	                "worker sample clone3;start_thread;run_worker;handle_request;parse_request;compute_us\n");
	assert_contains(events, "worker begin request 'GET /items/1'\n");
	assert_contains(events, "_[k]");
	assert_string_equal(recording_session(recording)->target, "./server 1");
	assert_true(recording_session(recording)->ended_cleanly);
	assert_null(recording_warnings(recording));
}

/*
 * spperf 0.1.0 wrote this file for `multiply recursion 2600`, and then rejected it as corrupt because it unpacks to so
 * much.
 */
TEST(a_recording_of_deep_recursion_without_padding_opens_whole)
{
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open((const char *[]){ "tests/data/format-1-recursion.data" }, 1, &recording));
	size_t samples = 0, deep_samples = 0, spans = 0;
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));) {
		const struct stack *stack = catalog_stack(recording_catalog(recording), event->stack);
		samples += event->kind == EVENT_SAMPLE && !stack->truncated;
		deep_samples += stack->depth > 3000;
		spans += event->kind == EVENT_SPAN_BEGIN;
	}
	assert_int_equal(samples, 3054);
	assert_true(deep_samples > samples * 8 / 10);
	assert_int_equal(spans, 2600);
	assert_null(recording_warnings(recording));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_real_recording_of_format_1_opens_whole),
		cmocka_unit_test(a_recording_of_deep_recursion_without_padding_opens_whole),
	};
	return RUN_TESTS(tests);
}
