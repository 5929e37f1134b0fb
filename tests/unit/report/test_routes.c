/* Requests by route in `spans`, `diff`, `top` and the exports. */
#include "report/diff.h"
#include "report/spans.h"
#include "tests/support/exporting.h"
#include "tests/support/scene.h"
#include "tests/support/served.h"
#include "tui/view_state.h"

#define ORDERS "GET /users/{id}/orders"
#define TRACE_TEXT "00000000000000000000000000000064"

/*
 * nginx serves 100 requests for orders, of 3 to 102 ms and with the trace ids 1 to 100, and 10 health checks of
 * `health_ms`. Each request for orders makes a call, and takes 1 ms on one of two threads of gunicorn.
 */
static struct builder *build_site(uint64_t health_ms)
{
	struct builder *builder = scene_create();
	thread_id nginx = builder_thread(builder, 1, 1, "nginx");
	thread_id workers[] = { builder_thread(builder, 2, 3, "pool-1"), builder_thread(builder, 2, 2, "gunicorn") };
	for (uint64_t i = 1; i <= 100; i++) {
		struct served_request request = { .tag = text_of("GET /users/%d/orders", (int)i),
			                          .trace_id = { 0, i },
			                          .start_ms = 200 * i,
			                          .length_ms = 1 };
		add_served_request(builder, workers[i % 2], request);
		request.length_ms = i + 2;
		request.call = "SELECT ?";
		request.is_sampled = true;
		add_served_request(builder, nginx, request);
		if (i <= 10)
			add_served_request(builder, nginx,
			                   (struct served_request){ .tag = "GET /health",
			                                            .start_ms = 200 * i + 150,
			                                            .length_ms = health_ms,
			                                            .is_sampled = true });
	}
	return builder;
}

static const char *run_spans(struct builder *builder, bool as_json, size_t route_limit)
{
	struct query *query = scene_query(builder, (struct selection){ 0 });
	AUTO(span_table_free) struct span_table *table = NULL;
	assert_ok(span_table_of_query(
		query, (struct span_table_options){ .slowest = 1, .with_tags = true, .with_routes = true }, &table));
	struct spans_limits limits = { 5, 1, route_limit };
	char *text;
	size_t length;
	struct printer printer = { .out = open_memstream(&text, &length) };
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

TEST(spans_gives_the_percentiles_of_each_route_in_each_program)
{
	yajl_val span = json_find(json_parse(run_spans(build_site(1), true, 10)), "spans", "name", "http request");
	assert_int_equal(json_length_at(span, "routes"), 3);
	yajl_val orders = json_at(span, "routes.0");
	assert_string_equal(json_text_at(orders, "route"), ORDERS);
	assert_string_equal(json_text_at(orders, "process"), "nginx");
	assert_int_equal(json_integer_at(orders, "count"), 100);
	assert_int_equal(json_integer_at(orders, "total_ns"), MS(5250));
	assert_int_equal(json_integer_at(orders, "p50_ns"), MS(52));
	assert_int_equal(json_integer_at(orders, "p99_ns"), MS(101));
	assert_int_equal(json_integer_at(orders, "max_ns"), MS(102));
	assert_int_equal(json_integer_at(json_find(span, "routes", "process", "gunicorn"), "count"), 100);
	assert_int_equal(json_integer_at(json_find(span, "processes", "process", "nginx"), "count"), 110);
	assert_string_equal(json_text_at(span, "tags.0.tag"), "GET /users/100/orders");
	assert_string_equal(json_text_at(span, "slowest.0.trace_id"), TRACE_TEXT);

	const char *text = run_spans(build_site(1), false, 1);
	assert_contains(text, "102 ms  " ORDERS "\nand 1 more (see --tags)");
	assert_contains(text, "http request in gunicorn, by route");
	assert_contains(text, "postgres call in nginx, by route");
	assert_contains(text, "GET /users/100/orders  " TRACE_TEXT);
}

TEST(slugs_are_folded_at_their_own_position_only)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "blog");
	for (unsigned i = 0; i < 300; i++) {
		const char *tag =
			i ? text_of("GET /posts/%s/%s", slug_of(i), i % 3 ? "text" : "comments") : "GET /about";
		add_served_request(builder, thread,
		                   (struct served_request){ .tag = tag, .start_ms = i, .length_ms = 1 });
	}
	yajl_val span = json_at(json_parse(run_spans(builder, true, 10)), "spans.0");
	assert_int_equal(json_length_at(span, "routes"), 3);
	assert_int_equal(json_integer_at(json_find(span, "routes", "route", "GET /posts/{any}/text"), "count"), 200);
	assert_int_equal(json_integer_at(json_find(span, "routes", "route", "GET /posts/{any}/comments"), "count"), 99);
	assert_int_equal(json_integer_at(json_find(span, "routes", "route", "GET /about"), "count"), 1);
}

TEST(routes_beyond_the_limit_share_a_row_that_says_so)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "postgres");
	for (unsigned i = 0; i < ROUTE_COUNT_LIMIT + 7; i++)
		add_served_request(builder, thread,
		                   (struct served_request){ "postgres request", text_of("SELECT a FROM t%u", i),
		                                            .start_ms = i, .length_ms = 1 });
	yajl_val others = json_at(json_parse(run_spans(builder, true, 1)), "spans.0.routes.0");
	assert_string_equal(json_text_at(others, "route"), OTHER_ROUTES);
	assert_int_equal(json_integer_at(others, "count"), 7);
	assert_contains(run_spans(builder, false, 1), "appeared after the first 5,000");
}

TEST(diff_finds_the_route_that_slowed_down)
{
	struct query *old = scene_query(build_site(1), (struct selection){ 0 });
	struct query *new = scene_query(build_site(3), (struct selection){ 0 });
	AUTO(comparison_free) struct comparison *comparison = NULL;
	assert_ok(comparison_create(old, new, BASIS_AUTO, &comparison));
	assert_int_equal(arrlen(comparison->routes), 4);
	assert_string_equal(comparison->routes->route, "GET /health");
	assert_string_equal(comparison->routes->process, "nginx");
	assert_int_equal(comparison->routes->p50.old, MS(1));
	assert_int_equal(comparison->routes->p50.new, MS(3));
	FOR_EACH(route, comparison->routes)
		assert_int_equal(route->p50.is_significant, route == comparison->routes);
}

static void show_window(struct view_state *view, const struct builder *builder)
{
	ARRAY(uint8_t) bytes = NULL;
	memcpy(arraddnptr(bytes, arrlenu(builder->bytes)), builder->bytes, arrlenu(builder->bytes));
	view_state_set_window(view, top_window_create(bytes, top_filter_copy(&view->filter), SIZE_MAX, false));
}

TEST(top_lists_routes_and_opens_the_one_under_the_cursor)
{
	struct builder *builder = build_site(1);
	builder_open(builder);
	struct view_state view = { .active = PANE_SPANS };
	show_window(&view, builder);
	const struct pane *spans = &view.panes[PANE_SPANS];
	assert_int_equal(arrlen(spans->rows), 6);
	assert_string_equal(spans->rows[1].detail, " in nginx: " ORDERS);
	for (int i = 0; i < 5; i++)
		view_state_handle_key(&view, (struct key_press){ .code = 'j' });
	assert_int_equal(view_state_handle_key(&view, (struct key_press){ .code = '\n' }), ACTION_SET_FILTER);
	show_window(&view, builder);
	assert_string_equal(spans->rows[spans->cursor].route, "GET /health");
	assert_int_equal(view.window->functions->total[FIGURE_WEIGHT], MS(10));
	view_state_deinit(&view);
}

TEST(pprof_labels_samples_with_the_route_of_their_request_even_during_a_call)
{
	struct exported exported = export_as(builder_open(build_site(1)), "pprof", (struct selection){ 0 });
	const Pprof__Profile *profile = parse_pprof(exported.bytes, exported.size_bytes);
	int64_t orders = 0;
	for (size_t i = 0; i < profile->n_sample; i++)
		orders += strcmp(pprof_label(profile, profile->sample[i], "route"), ORDERS)
		                  ? 0
		                  : profile->sample[i]->value[0];
	assert_int_equal(orders, 5250);
	assert_int_equal(profile->n_sample, 3);
}

TEST(timelines_and_the_report_show_routes_and_trace_ids)
{
	struct recording *recording = builder_open(build_site(1));
	struct selection selection = { .trace_id = TRACE_TEXT, .pid = 1 };
	yajl_val trace = json_parse(export_as(recording, "chrome", selection).bytes);
	yajl_val request = json_find(trace, "traceEvents", "name", "http request");
	assert_string_equal(json_text_at(request, "args.tag"), "GET /users/100/orders");
	assert_string_equal(json_text_at(request, "args.route"), ORDERS);
	assert_string_equal(json_text_at(request, "args.trace_id"), TRACE_TEXT);

	yajl_val speedscope = parse_speedscope(export_as(recording, "speedscope", selection).bytes);
	assert_non_null(json_find(speedscope, "shared.frames", "name", "http request: " ORDERS));
	assert_non_null(json_find(speedscope, "shared.frames", "name", "postgres call: SELECT ? (async)"));

	yajl_val span = json_at(parse_report(export_as(recording, "html", (struct selection){ 0 }).bytes), "spans.0");
	assert_string_equal(json_text_at(span, "routes.0.route"), ORDERS);
	assert_int_equal(json_integer_at(span, "routes.0.p99_ns"), MS(101));
	assert_string_equal(json_text_at(span, "slowest.0.trace_id"), TRACE_TEXT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spans_gives_the_percentiles_of_each_route_in_each_program),
		cmocka_unit_test(slugs_are_folded_at_their_own_position_only),
		cmocka_unit_test(routes_beyond_the_limit_share_a_row_that_says_so),
		cmocka_unit_test(diff_finds_the_route_that_slowed_down),
		cmocka_unit_test(top_lists_routes_and_opens_the_one_under_the_cursor),
		cmocka_unit_test(pprof_labels_samples_with_the_route_of_their_request_even_during_a_call),
		cmocka_unit_test(timelines_and_the_report_show_routes_and_trace_ids),
	};
	return RUN_TESTS(tests);
}
