#include "query/span.h"
#include "recorder/triggers.h"
#include "tests/support/builder.h"
#include "tests/support/testing.h"

#define NEVER UINT64_MAX

static struct triggers *triggers;

static struct error *create(const char *first, const char *second)
{
	AUTO_ARRAY(const char *) rules = NULL;
	arrput(rules, first);
	if (second)
		arrput(rules, second);
	triggers_free(TAKE(triggers));
	return triggers_create(rules, &triggers);
}

/* Each event has a catalog of its own, as if a segment were cut before it. All threads are of one process. */
static void see(enum event_kind kind, uint32_t tid, const char *name, uint64_t id, double time_ms)
{
	AUTO(catalog_free) struct catalog *catalog = catalog_create();
	struct event event = { .time_ns = MS(time_ms), .kind = kind, .id = id };
	event.thread = catalog_add_thread(catalog, (struct thread){ .pid = 1, .tid = tid });
	if (name)
		event.site = catalog_add_site(catalog, (struct site){ .name = catalog_add_string(catalog, name) });
	triggers_observe(triggers, catalog, &event);
}

static void assert_fired(const char *span, double start_ms, double end_ms)
{
	struct firing firing = triggers_take(triggers, NEVER);
	assert_int_equal(firing.count, 1);
	assert_string_equal(firing.trigger->span, span);
	assert_int_equal(firing.start_ns, MS(start_ms));
	assert_int_equal(firing.end_ns, MS(end_ms));
}

TEST(rules_are_read_as_people_type_them)
{
	static const char *const rules[][2] = { { "a>10ms", "a" },
		                                { " look up > 10 ms ", "look up" },
		                                { "a>=11ms", "a" },
		                                { "vector<int>>0.01", "vector<int>" } };
	for (size_t i = 0; i < COUNT_OF(rules); i++) {
		assert_ok(create(rules[i][0], NULL));
		see(EVENT_SPAN_BEGIN, 1, rules[i][1], 0, 0);
		see(EVENT_SPAN_END, 1, NULL, 0, 10);
		see(EVENT_SPAN_BEGIN, 1, rules[i][1], 0, 10);
		see(EVENT_SPAN_END, 1, NULL, 0, 21);
		assert_fired(rules[i][1], 10, 21);
	}
	assert_fails_with(create("request", NULL), "SPAN>DURATION");
	assert_fails_with(create(" >1s", NULL), "SPAN>DURATION");
	assert_fails_with(create("a>1s", "request>"), "--trigger 'request>'");
}

TEST(an_end_belongs_to_the_innermost_span_of_its_own_thread)
{
	assert_ok(create("request>1s", "request>10ms"));
	see(EVENT_SPAN_END, 1, NULL, 0, 0);
	see(EVENT_SPAN_BEGIN, 1, "request", 0, 1);
	see(EVENT_SPAN_BEGIN, 1, "parse", 0, 2);
	see(EVENT_SPAN_END, 2, NULL, 0, 30);
	see(EVENT_SPAN_END, 1, NULL, 0, 40);
	assert_int_equal(triggers_take(triggers, MS(45)).count, 0);
	see(EVENT_SPAN_END, 1, "request", 0, 50);
	assert_fired("request", 1, 50);
}

TEST(a_span_that_was_jumped_over_or_broken_by_a_gap_does_not_fire)
{
	assert_ok(create("inner>1ms", "frame>1ms"));
	see(EVENT_SPAN_BEGIN, 1, "outer", 0, 0);
	see(EVENT_SPAN_BEGIN, 1, "inner", 0, 1);
	see(EVENT_SPAN_END, 1, "outer", 0, 20);
	see(EVENT_SPAN_END, 1, NULL, 0, 21);
	see(EVENT_SPAN_BEGIN, 1, "inner", 0, 30);
	see(EVENT_FRAME, 1, NULL, 0, 30);
	see(EVENT_ASYNC_BEGIN, 2, "inner", 7, 30);
	see(EVENT_SPAN_GAP, 1, NULL, 0, 31);
	see(EVENT_SPAN_END, 1, NULL, 0, 50);
	see(EVENT_ASYNC_END, 2, NULL, 7, 50);
	see(EVENT_FRAME, 1, NULL, 0, 50);
	see(EVENT_FRAME, 1, NULL, 0, 60);
	assert_fired("frame", 50, 60);
}

TEST(the_last_span_of_a_thread_fires_though_its_exit_was_told_first)
{
	assert_ok(create("request>10ms", NULL));
	see(EVENT_SPAN_BEGIN, 1, "request", 0, 0);
	see(EVENT_THREAD_EXIT, 1, NULL, 0, 21);
	assert_int_equal(triggers_take(triggers, MS(200)).count, 0);
	see(EVENT_SPAN_END, 1, NULL, 0, 20);
	assert_fired("request", 0, 20);
}

TEST(async_events_are_paired_by_time_whichever_thread_tells_first)
{
	assert_ok(create("job>10ms", NULL));
	see(EVENT_ASYNC_END, 2, NULL, 7, 1005);
	see(EVENT_ASYNC_END, 2, NULL, 7, 1030);
	see(EVENT_ASYNC_END, 2, NULL, 7, 1040);
	assert_int_equal(triggers_take(triggers, MS(1300)).count, 0);
	see(EVENT_ASYNC_BEGIN, 1, "job", 7, 1000);
	see(EVENT_ASYNC_BEGIN, 1, "job", 7, 1020);
	see(EVENT_ASYNC_BEGIN, 1, "step", 7, 1021);
	assert_fired("job", 1020, 1040);
}

TEST(open_and_untaken_spans_hold_the_past)
{
	assert_ok(create("request>10ms", NULL));
	see(EVENT_SPAN_BEGIN, 1, "other", 0, 1);
	see(EVENT_SPAN_BEGIN, 1, "request", 0, 2);
	see(EVENT_ASYNC_BEGIN, 2, "request", 7, 5);
	assert_int_equal(triggers_earliest_start_ns(triggers, MS(3)), MS(5));
	see(EVENT_SPAN_END, 1, NULL, 0, 20);
	assert_int_equal(triggers_earliest_start_ns(triggers, 0), MS(2));
	assert_fired("request", 2, 20);
	assert_int_equal(triggers_earliest_start_ns(triggers, 0), MS(5));
}

TEST(missing_ends_neither_shut_out_later_spans_nor_pass_in_silence)
{
	assert_ok(create("job>10ms", NULL));
	for (int i = 0; i < 3 * SPAN_DEPTH_LIMIT; i++)
		see(EVENT_SPAN_BEGIN, 1, "leak", 0, 0);
	for (uint64_t id = 0; id <= TRIGGER_ASYNC_LIMIT; id++)
		see(EVENT_ASYNC_BEGIN, 1, "job", id, (double)id);
	see(EVENT_ASYNC_END, 1, NULL, TRIGGER_ASYNC_LIMIT, 70000);
	assert_fired("job", TRIGGER_ASYNC_LIMIT, 70000);
	see(EVENT_SPAN_BEGIN, 1, "job", 0, 70000);
	see(EVENT_SPAN_END, 1, NULL, 0, 70020);
	assert_fired("job", 70000, 70020);
	ARRAY(char *) doubts = triggers_doubts(triggers);
	assert_int_equal(arrlen(doubts), 1);
	assert_contains(doubts[0], "lost sight of 32,768 async spans");
	strings_free(doubts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_are_read_as_people_type_them),
		cmocka_unit_test(an_end_belongs_to_the_innermost_span_of_its_own_thread),
		cmocka_unit_test(a_span_that_was_jumped_over_or_broken_by_a_gap_does_not_fire),
		cmocka_unit_test(the_last_span_of_a_thread_fires_though_its_exit_was_told_first),
		cmocka_unit_test(async_events_are_paired_by_time_whichever_thread_tells_first),
		cmocka_unit_test(open_and_untaken_spans_hold_the_past),
		cmocka_unit_test(missing_ends_neither_shut_out_later_spans_nor_pass_in_silence),
	};
	return RUN_TESTS(tests);
}
