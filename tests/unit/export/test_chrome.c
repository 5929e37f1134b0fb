#include <math.h>

#include "tests/support/exporting.h"

static yajl_val export_trace(struct builder *builder)
{
	return json_parse(export_as(builder_open(builder), "chrome", (struct selection){ 0 }).bytes);
}

/* Finds an event by its phase and name, after skipping the first `skip` matches. */
static yajl_val event_of(yajl_val trace, const char *phase, const char *name, size_t skip)
{
	JSON_FOR_EACH(event, trace, "traceEvents")
		if (strcmp(json_text_at(event, "ph"), phase) == 0 && strcmp(json_text_at(event, "name"), name) == 0 &&
		    !skip--)
			return event;
	fail_msg("there is no such event %s \"%s\"", phase, name);
	return NULL;
}

static const char *timing(yajl_val event)
{
	return text_of("%s+%s", json_at(event, "ts")->u.number.r, json_at(event, "dur")->u.number.r);
}

TEST(holds_threads_spans_tags_marks_counters_and_samples)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 10, 10, "server");
	builder_begin(builder, thread, "query", "SELECT 1", 1000001);
	builder_sample(builder, thread, "main;parse", MS(3));
	builder_sample(builder, thread, "main;plan", MS(4));
	builder_wait(builder, thread, "main;read", WAIT_IO, MS(4), MS(6));
	builder_end(builder, thread, MS(7));
	builder_add(builder,
	            (struct event){ MS(8), EVENT_MARK, .thread = thread, .site = builder_site(builder, "flush") });
	struct event counter = { MS(9), EVENT_COUNTER, .thread = thread, .site = builder_site(builder, "queue"),
		                 .value = NAN };
	builder_add(builder, counter);
	counter.value = 2.5;
	builder_add(builder, counter);
	yajl_val trace = export_trace(builder);

	assert_string_equal(json_text_at(event_of(trace, "M", "process_name", 0), "args.name"), "server");
	assert_string_equal(json_text_at(event_of(trace, "M", "thread_name", 0), "args.name"), "server");
	yajl_val span = event_of(trace, "X", "query", 0);
	assert_string_equal(timing(span), "1000.001+5999.999");
	assert_string_equal(json_text_at(span, "args.tag"), "SELECT 1");
	assert_int_equal(json_integer_at(span, "tid"), 10);
	assert_int_equal(json_number_at(event_of(trace, "i", "flush", 0), "ts"), 8000);
	assert_between(json_number_at(event_of(trace, "C", "queue", 0), "args.value"), 2.5, 2.5);

	yajl_val leaf =
		json_at(trace, text_of("stackFrames.%s", json_at(event_of(trace, "P", "cpu", 1), "sf")->u.number.r));
	assert_string_equal(json_text_at(leaf, "name"), "plan");
	assert_string_equal(json_text_at(trace, text_of("stackFrames.%s.name", json_text_at(leaf, "parent"))), "main");
	assert_string_equal(timing(event_of(trace, "X", "main", 0)), "2000.000+4000.000");
	assert_string_equal(timing(event_of(trace, "X", "[waiting: io]", 0)), "4000.000+2000.000");
	assert_int_equal(json_integer_at(event_of(trace, "X", "main", 0), "tid"),
	                 json_integer_at(event_of(trace, "M", "thread_name", 1), "tid"));
}

TEST(async_spans_share_an_id_unless_they_overlap)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 10, 10, "server");
	for (uint64_t id = 0; id < 3; id++) {
		builder_add(builder, (struct event){ MS(2 * id), EVENT_ASYNC_BEGIN, .thread = thread,
		                                     .id = UINT64_MAX - id, .site = builder_site(builder, "request") });
		builder_add(builder,
		            (struct event){ MS(2 * id + 3), EVENT_ASYNC_END, .thread = thread, .id = UINT64_MAX - id });
	}
	yajl_val trace = export_trace(builder);
	static const char *const lanes[] = { "0x1", "0x2", "0x1" };
	for (size_t i = 0; i < COUNT_OF(lanes); i++) {
		assert_string_equal(json_text_at(event_of(trace, "b", "request", i), "id2.local"), lanes[i]);
		assert_string_equal(json_text_at(event_of(trace, "e", "request", i), "id2.local"), lanes[i]);
	}
	assert_string_equal(json_text_at(event_of(trace, "b", "request", 0), "args.id"), "18446744073709551615");
}

TEST(hostile_names_are_escaped)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_hostile_names(builder);
	yajl_val trace = export_trace(builder);
	for (const char *phase = "XbeiC"; *phase; phase++)
		event_of(trace, text_of("%c", *phase), HOSTILE_TEXT, 0);
	assert_string_equal(json_text_at(event_of(trace, "X", HOSTILE_TEXT, 0), "args.tag"), HOSTILE_TEXT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holds_threads_spans_tags_marks_counters_and_samples),
		cmocka_unit_test(async_spans_share_an_id_unless_they_overlap),
		cmocka_unit_test(hostile_names_are_escaped),
	};
	return RUN_TESTS(tests);
}
