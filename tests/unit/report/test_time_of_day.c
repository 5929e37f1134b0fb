/* The times of day of instances. The expected times were converted with date(1). */
#include <time.h>

#include "report/spans.h"
#include "tests/support/json.h"
#include "tests/support/scene.h"

/* 2024-01-01 12:00:00 and 2024-07-01 12:00:00, in UTC. */
#define WINTER_NS (UINT64_C(1704110400) * NS_PER_SECOND)
#define SUMMER_NS (UINT64_C(1719835200) * NS_PER_SECOND)

/* A run of one second, on a clock of its own, whose only request begins at its start or later. */
static const char *save_run(uint64_t id, uint64_t start_unix_ns, uint64_t request_ns, uint64_t length_ns)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	uint64_t start_ns = MS(7000) / id;
	builder->session.id = id;
	builder->session.start_unix_ns = start_unix_ns;
	builder->session.start_ns = start_ns;
	builder->session.end_ns = start_ns + NS_PER_SECOND;
	builder_span(builder, builder_thread(builder, (uint32_t)id, (uint32_t)id, "worker"), "request",
	             start_ns + request_ns, start_ns + request_ns + length_ns);
	return builder_save(builder, scratch_path(text_of("%d.data", (int)id)));
}

static const char *list_spans(const char *first_path, const char *second_path, bool as_json)
{
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open((const char *[]){ first_path, second_path }, second_path ? 2 : 1, &recording));
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(recording, &(struct selection){ 0 }, &query));
	AUTO(span_table_free) struct span_table *table = NULL;
	assert_ok(span_table_of_query(query, (struct span_table_options){ .slowest = 5 }, &table));

	char *text = NULL;
	size_t length = 0;
	struct printer printer = { .out = open_memstream(&text, &length) };
	struct spans_limits limits = { 5, 5, 5 };
	if (as_json) {
		struct json *json = json_start(printer.out, JSON_COMPACT);
		spans_write_json(json, query, table, limits);
		json_finish(json);
	} else {
		spans_print_text(&printer, query, table, limits);
	}
	fclose(printer.out);
	return keep(text);
}

TEST(text_has_local_times_and_gives_their_date_and_zone_once)
{
	const char *text = list_spans(save_run(1, WINTER_NS, MS(250.9), MS(2)),
	                              save_run(2, WINTER_NS + MS(90000), 0, MS(1)), false);
	assert_contains(text, "0.250s  13:00:00.250  ");
	assert_contains(text, "1.000s  13:01:30.000  ");
	assert_contains(text, "Times of day are on 2024-01-01, in CET (+0100).");
}

TEST(times_on_different_days_and_in_different_zones_each_have_their_own)
{
	const char *text =
		list_spans(save_run(1, SUMMER_NS, MS(5), MS(2)), save_run(2, WINTER_NS, MS(7), MS(1)), false);
	assert_contains(text, "1.005s  2024-07-01 14:00:00.005 +0200");
	assert_contains(text, "0.007s  2024-01-01 13:00:00.007 +0100");
	assert_lacks(text, "Times of day are");
}

TEST(json_has_exact_times_even_for_runs_that_overlap)
{
	yajl_val spans = json_parse(list_spans(save_run(1, WINTER_NS, MS(900) + 1, MS(2)),
	                                       save_run(2, WINTER_NS + MS(500), MS(700), MS(1)), true));
	assert_string_equal(json_text_at(spans, "spans.0.slowest.0.start_unix_ns"), "1704110400900000001");
	assert_string_equal(json_text_at(spans, "spans.0.slowest.0.start_time"), "2024-01-01T12:00:00.900000Z");
	assert_string_equal(json_text_at(spans, "spans.0.slowest.1.start_time"), "2024-01-01T12:00:01.200000Z");
}

TEST(a_clock_that_is_set_during_a_run_counts_from_the_next_segment)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder->session.start_unix_ns = WINTER_NS;
	builder_span(builder, builder_thread(builder, 1, 1, "worker"), "request", MS(1), MS(10));
	builder_next_segment(builder);
	builder->session.start_unix_ns = SUMMER_NS;
	builder_span(builder, builder_thread(builder, 1, 1, "worker"), "request", MS(13), MS(14));
	yajl_val spans = json_parse(list_spans(builder_save(builder, scratch_path("set.data")), NULL, true));
	assert_string_equal(json_text_at(spans, "spans.0.slowest.0.start_time"), "2024-01-01T12:00:00.001000Z");
	assert_string_equal(json_text_at(spans, "spans.0.slowest.1.start_time"), "2024-07-01T12:00:00.003000Z");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_has_local_times_and_gives_their_date_and_zone_once),
		cmocka_unit_test(times_on_different_days_and_in_different_zones_each_have_their_own),
		cmocka_unit_test(json_has_exact_times_even_for_runs_that_overlap),
		cmocka_unit_test(a_clock_that_is_set_during_a_run_counts_from_the_next_segment),
	};
	return RUN_TESTS(tests);
}
