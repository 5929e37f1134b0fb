#include "report/info.h"
#include "tests/support/builder.h"
#include "tests/support/json.h"

static void print_json(FILE *out, const struct query *query, const struct statistics *statistics)
{
	struct json *json = json_start(out, JSON_INDENTED);
	info_write_json(json, query, statistics);
	json_finish(json);
}

static void print_text(FILE *out, const struct query *query, const struct statistics *statistics)
{
	info_print_text(&(struct printer){ .out = out }, query, statistics);
}

static const char *info_of(struct builder *builder, struct selection selection,
                           void (*print)(FILE *, const struct query *, const struct statistics *))
{
	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(builder_open(builder), &selection, &query));
	struct statistics statistics;
	assert_ok(statistics_collect(query, &statistics));
	FILE *out = fopen(scratch_path("info"), "we");
	print(out, query, &statistics);
	fclose(out);
	statistics_deinit(&statistics);
	return read_whole_file(scratch_path("info"), NULL);
}

static struct builder *build(void)
{
	struct builder *builder = builder_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker"), other = builder_thread(builder, 10, 12, "other");
	builder_span(builder, worker, "request", 0, MS(6));
	builder_samples(builder, worker, "main;handle", 0, 4);
	builder_samples(builder, worker, "main;read_[k]", MS(4), 2);
	builder_samples(builder, other, "[truncated];lost", 0, 1);
	builder_add(builder, (struct event){ MS(9), EVENT_WAIT, WAIT_LOCK, .thread = other, .weight = MS(3),
	                                     .duration_ns = MS(3), .runnable_ns = MS(1) });
	builder_add(builder, (struct event){ MS(9), EVENT_ALLOCATE, .thread = other, .weight = 64, .id = 8 });

	struct catalog *catalog = builder->catalog;
	struct module stripped = { .path = catalog_add_string(catalog, "/lib/libz.so"),
		                   .build_id = catalog_add_string(catalog, "abcdef"),
		                   .symbols = SYMBOLS_EXPORTED };
	location_id location =
		catalog_add_location(catalog, (struct location){ .module = catalog_add_module(catalog, stripped) });
	stack_id recursion = catalog_add_stack(catalog, catalog_add_stack(catalog, 0, location), location);
	builder_add(builder,
	            (struct event){ MS(10), EVENT_SAMPLE, .thread = other, .stack = recursion, .duration_ns = MS(1) });
	builder->session.losses[LOSS_SAMPLES] = 1200;
	builder->session.losses[LOSS_THROTTLES] = 1;
	writer_add_notice(builder->writer, "there is no PMU");
	return builder;
}

TEST(json_counts_what_was_recorded_and_lost)
{
	AUTO(builder_free) struct builder *builder = build();
	yajl_val info = json_parse(info_of(builder, (struct selection){ 0 }, print_json));
	const struct {
		const char *key;
		int64_t value;
	} expected[] = { { "format_version", 1 },   { "duration_ns", MS(10) },
		         { "samples", 8 },          { "complete_stacks", 7 },
		         { "lost_samples", 1200 },  { "spans", 1 },
		         { "lost_span_events", 0 }, { "waits", 1 },
		         { "allocations", 1 },      { "threads", 2 },
		         { "processes", 1 },        { "user_ns", MS(6) },
		         { "kernel_ns", MS(2) } };
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		assert_int_equal(json_integer_at(info, expected[i].key), expected[i].value);
	assert_string_equal(json_text_at(info, "event"), "cpu-clock");
	assert_true(json_bool_at(info, "ended_cleanly"));
	assert_int_equal(json_integer_at(json_find(info, "modules", "path", "/lib/libz.so"), "stacks"), 1);
}

TEST(text_names_the_option_that_helps_and_the_missing_debug_file)
{
	AUTO(builder_free) struct builder *builder = build();
	const char *text = info_of(builder, (struct selection){ 0 }, print_text);
	assert_contains(text, "8, 87.5% with complete stacks");
	assert_contains(text, "1,200 samples were lost: totals are too low (raise --buffer-size");
	assert_contains(text, "perf_event_max_sample_rate");
	assert_contains(text, "there is no PMU");
	assert_contains(text, "10.0%  /lib/libz.so (only exported symbols)");
	assert_contains(text, "missing /usr/lib/debug/.build-id/ab/cdef.debug");
	assert_lacks(text, "/bin/app");
}

/* The text for the recording of build(), with these values for its stripped library. */
static const char *text_for_module(enum module_symbols symbols, const char *problem)
{
	AUTO(builder_free) struct builder *builder = build();
	struct catalog *catalog = builder->catalog;
	module_id id =
		catalog_add_module(catalog, (struct module){ .path = catalog_add_string(catalog, "/lib/libz.so"),
	                                                     .build_id = catalog_add_string(catalog, "abcdef") });
	catalog_set_module_symbols(catalog, id, symbols);
	catalog_set_module_problem(catalog, id, catalog_add_string(catalog, problem));
	return info_of(builder, (struct selection){ 0 }, print_text);
}

TEST(no_debug_file_is_called_missing_if_there_is_another_reason)
{
	const char *unread = text_for_module(SYMBOLS_NOT_READ, NULL),
		   *overwritten = text_for_module(SYMBOLS_NONE, "it was overwritten");
	assert_contains(unread, "the recorder stopped before");
	assert_lacks(unread, "DEBUGINFOD_URLS");
	assert_contains(overwritten, "it was overwritten");
	assert_lacks(overwritten, "DEBUGINFOD_URLS");
}

TEST(counts_follow_the_selection)
{
	AUTO(builder_free) struct builder *builder = build();
	yajl_val info = json_parse(info_of(builder, (struct selection){ .span = "request" }, print_json));
	assert_int_equal(json_integer_at(info, "samples"), 6);
	assert_int_equal(json_integer_at(info, "threads"), 1);
	assert_int_equal(json_integer_at(info, "allocations"), 0);
	assert_null(json_find(info, "modules", "path", "/lib/libz.so"));
}

TEST(a_recording_of_nothing_says_so)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	const char *text = info_of(builder, (struct selection){ 0 }, print_text);
	assert_contains(text, "Samples      0\n");
	assert_contains(text, "Lost         nothing\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_counts_what_was_recorded_and_lost),
		cmocka_unit_test(text_names_the_option_that_helps_and_the_missing_debug_file),
		cmocka_unit_test(no_debug_file_is_called_missing_if_there_is_another_reason),
		cmocka_unit_test(counts_follow_the_selection),
		cmocka_unit_test(a_recording_of_nothing_says_so),
	};
	return RUN_TESTS(tests);
}
