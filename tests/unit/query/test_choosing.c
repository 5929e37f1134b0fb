/* --tag, --longer-than and --all-threads. */
#include "analysis/diff/comparison.h"
#include "analysis/tables/span_table.h"
#include "tests/support/scene.h"

static void add_weight(void *total, const struct profile_slice *slice)
{
	*(uint64_t *)total += slice->weight;
}

static uint64_t weigh(struct query *query)
{
	uint64_t total = 0;
	assert_ok(query_run(query, &(struct visitor){ .context = &total, .slice = add_weight }));
	return total;
}

#define QUERY(builder, ...) scene_query(builder, (struct selection){ __VA_ARGS__ })
#define assert_weighs(builder, milliseconds, ...) assert_int_equal(weigh(QUERY(builder, __VA_ARGS__)), MS(milliseconds))
#define assert_refused(builder, part, ...)                                                                             \
	assert_fails_with(                                                                                             \
		query_create(builder_open(builder), &(struct selection){ __VA_ARGS__ }, &(struct query *){ 0 }), part)

static void add_request(struct builder *builder, thread_id thread, const char *tag, uint64_t start_ms,
                        uint64_t length_ms)
{
	builder_begin(builder, thread, "request", tag, MS(start_ms));
	builder_samples(builder, thread, "main;handle", MS(start_ms), length_ms);
	builder_end(builder, thread, MS(start_ms + length_ms));
}

/* A request begins every 100 ms. The lengths are powers of two, so a total tells which requests it holds. */
static struct builder *build_requests(void)
{
	static const char *const tags[] = { "GET /a", "GET /b?ids[]=1", "SELECT * FROM t", "SELECT x FROM t",
		                            NULL,     "GET /a" };
	struct builder *builder = scene_create();
	thread_id worker = builder_thread(builder, 1, 1, "worker");
	for (size_t i = 0; i < COUNT_OF(tags); i++)
		add_request(builder, worker, tags[i], 100 * i, UINT64_C(1) << i);
	builder_span(builder, worker, "flush", MS(600), MS(610));
	return builder;
}

TEST(a_tag_is_a_pattern_unless_an_instance_has_exactly_that_tag)
{
	struct builder *builder = build_requests();
	assert_weighs(builder, 1 + 32, .span = "request", .tag = "GET /a");
	assert_weighs(builder, 1 + 2 + 32, .span = "request", .tag = "GET *");
	assert_weighs(builder, 63 - 16, .span = "request", .tag = "*");
	assert_weighs(builder, 2, .span = "request", .tag = "GET /b?ids[]=1");
	assert_weighs(builder, 4 + 8, .span = "request", .tag = "SELECT ? FROM t");
	struct query *query = QUERY(builder, .span = "request", .tag = "SELECT * FROM t");
	assert_int_equal(weigh(query), MS(4));
	assert_contains(scene_notices(query), "exactly that tag");
}

TEST(tag_length_time_and_pick_combine)
{
	struct builder *builder = build_requests();
	assert_weighs(builder, 16 + 32, .span = "request", .longer_than_ns = MS(8));
	assert_weighs(builder, 2 + 32, .span = "request", .tag = "GET *", .longer_than_ns = MS(1));
	assert_weighs(builder, 1 + 2, .span = "request", .tag = "GET *", .to_ns = MS(300));
	assert_weighs(builder, 8, .span = "request", .tag = "SEL*", .pick = PICK_SLOWEST);
	assert_weighs(builder, 8, .span = "request", .tag = "SEL*", .pick = PICK_P99);
	assert_weighs(builder, 2, .span = "request", .tag = "GET *", .pick = PICK_MEDIAN);
	assert_weighs(builder, 4, .span = "request", .longer_than_ns = MS(3), .pick = PICK_FASTEST);
}

TEST(an_open_instance_counts_with_its_lower_bound_and_an_abandoned_one_has_no_length)
{
	struct builder *builder = scene_create();
	thread_id hung = builder_thread(builder, 1, 1, "hung"), lossy = builder_thread(builder, 1, 2, "lossy");
	builder_begin(builder, lossy, "request", "lost", 0);
	builder_samples(builder, lossy, "main;handle", 0, 30);
	scene_event(builder, lossy, EVENT_SPAN_GAP, NULL, 0, MS(30));
	builder_begin(builder, hung, "request", NULL, MS(40));
	builder_samples(builder, hung, "main;spin", MS(40), 20);
	assert_weighs(builder, 20, .span = "request", .longer_than_ns = MS(10));
	assert_weighs(builder, 30, .span = "request", .tag = "lost");
}

TEST(frames_and_async_spans_can_be_chosen)
{
	struct builder *builder = scene_create();
	thread_id game = builder_thread(builder, 1, 1, "game"), pool = builder_thread(builder, 1, 2, "pool");
	static const uint64_t frames_ms[] = { 0, 10, 40, 50 };
	for (size_t i = 0; i < COUNT_OF(frames_ms); i++)
		scene_event(builder, game, EVENT_FRAME, NULL, 0, MS(frames_ms[i]));
	builder_samples(builder, game, "main;draw", 0, 50);
	for (uint64_t id = 1; id <= 2; id++) {
		builder_add(builder,
		            (struct event){ MS(10 * id), EVENT_ASYNC_BEGIN, .thread = game, .id = id,
		                            .site = builder_site(builder, "job"), .text = id == 1 ? "load" : "save" });
		scene_event(builder, pool, EVENT_ASYNC_RESUME, NULL, id, MS(10 * id + 2));
		builder_samples(builder, pool, "run;work", MS(10 * id + 2), id);
		scene_event(builder, pool, EVENT_ASYNC_END, NULL, id, MS(11 * id + 2));
	}
	assert_weighs(builder, 30, .span = "frame", .longer_than_ns = MS(17));
	assert_weighs(builder, 1, .span = "job", .tag = "load");
	assert_weighs(builder, 2, .span = "job", .longer_than_ns = MS(3));
	assert_weighs(builder, 2 + 4, .span = "job", .tag = "save", .all_threads = true);
}

TEST(if_nothing_matches_the_error_says_what_there_is)
{
	struct builder *builder = build_requests();
	assert_refused(builder, "is tagged 'PUT /unknown' (the tags are 'GET /a', 'GET /b?ids[]=1', ",
	               .span = "request", .tag = "PUT /unknown");
	assert_refused(builder, "'*FROM*' would match 'SELECT * FROM t'", .span = "request", .tag = "FROM");
	assert_refused(builder, "(instances of 'request' are", .span = "flush", .tag = "GET /a");
	assert_refused(builder, "(none has a tag)", .span = "flush", .tag = "PUT");
	assert_refused(builder, "(the longest took 32.0 ms)", .span = "request", .longer_than_ns = MS(32));
	assert_refused(builder, "with such a tag took 8.00 ms", .span = "request", .tag = "SEL*",
	               .longer_than_ns = MS(9));
	assert_refused(builder, "in the selected threads and time", .span = "request", .tag = "SEL*", .to_ns = MS(50));
}

TEST(the_span_may_be_left_out_if_only_one_has_matching_instances)
{
	struct builder *builder = build_requests();
	assert_weighs(builder, 32, .tag = "GET /a", .pick = PICK_SLOWEST);
	assert_string_equal(query_selection(QUERY(builder, .longer_than_ns = MS(10)))->span, "request");
	assert_refused(builder, "'request', 'flush' (choose one with --span)", .longer_than_ns = MS(9));
	assert_refused(builder, "name it with --span", .all_threads = true);
}

/*
 * The slow requests cover the 15 ms from 10 to 25, where two overlap, and the 10 ms from 50 to 60. Another process runs
 * throughout, inside one span, and a third thread sleeps throughout.
 */
static struct builder *build_overlapping(size_t fast_count)
{
	struct builder *builder = scene_create();
	thread_id first = builder_thread(builder, 1, 1, "first"), second = builder_thread(builder, 1, 2, "second");
	thread_id indexer = builder_thread(builder, 2, 3, "indexer");
	add_request(builder, first, "slow", 10, 10);
	add_request(builder, second, "slow", 15, 10);
	add_request(builder, first, "slow", 50, 10);
	for (size_t i = 0; i < fast_count; i++)
		add_request(builder, second, "fast", 51 + 2 * i, 1);
	builder_span(builder, indexer, "reindex", 0, MS(100));
	builder_samples(builder, indexer, "main;index", 0, 100);
	builder_wait(builder, builder_thread(builder, 2, 4, "timer"), "main;sleep", WAIT_SLEEP, 0, MS(100));
	return builder;
}

#define DURING_SLOW .span = "request", .tag = "slow", .all_threads = true

TEST(all_threads_counts_the_time_of_overlapping_instances_once)
{
	struct builder *builder = build_overlapping(0);
	assert_weighs(builder, 30 + 25, DURING_SLOW);
	assert_weighs(builder, 25, DURING_SLOW, .profile = "off-cpu");
	assert_weighs(builder, 30 + 25 + 25, DURING_SLOW, .profile = "wall");
	assert_weighs(builder, 10 + 10, DURING_SLOW, .pick = PICK_LATEST);
	assert_int_equal(query_duration_ns(QUERY(builder, DURING_SLOW)), MS(25));
	assert_int_equal(query_instance_count(QUERY(builder, DURING_SLOW)), 3);
}

TEST(with_all_threads_a_thread_or_process_need_not_have_the_instances)
{
	struct builder *builder = build_overlapping(0);
	assert_weighs(builder, 25, DURING_SLOW, .thread = "indexer");
	assert_weighs(builder, 25 + 25, DURING_SLOW, .pid = 2, .profile = "wall");
	struct query *query = QUERY(builder, .span = "request", .all_threads = true, .from_ns = MS(70));
	assert_int_equal(weigh(query), 0);
	assert_contains(scene_notices(query), "no span named 'request'");
}

TEST(a_span_that_lasts_through_several_instances_is_listed_once)
{
	AUTO(span_table_free) struct span_table *table = NULL;
	struct query *query = QUERY(build_overlapping(0), DURING_SLOW, .pid = 2);
	assert_ok(span_table_of_query(query, (struct span_table_options){ .slowest = 5 }, &table));
	assert_int_equal(table->duration_ns, MS(25));
	assert_int_equal(table->rows->total_ns, MS(25));
	assert_int_equal(table->rows->lower_bound_count, 1);
	assert_int_equal(arrlen(table->rows->slowest), 1);
}

TEST(diff_scales_all_threads_by_the_chosen_instances_alone)
{
	AUTO(comparison_free) struct comparison *comparison = NULL;
	assert_ok(comparison_create(QUERY(build_overlapping(0), DURING_SLOW), QUERY(build_overlapping(3), DURING_SLOW),
	                            BASIS_AUTO, &comparison));
	assert_int_equal(comparison->basis, BASIS_INSTANCE);
	assert_between(comparison->scale, 1, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_tag_is_a_pattern_unless_an_instance_has_exactly_that_tag),
		cmocka_unit_test(tag_length_time_and_pick_combine),
		cmocka_unit_test(an_open_instance_counts_with_its_lower_bound_and_an_abandoned_one_has_no_length),
		cmocka_unit_test(frames_and_async_spans_can_be_chosen),
		cmocka_unit_test(if_nothing_matches_the_error_says_what_there_is),
		cmocka_unit_test(the_span_may_be_left_out_if_only_one_has_matching_instances),
		cmocka_unit_test(all_threads_counts_the_time_of_overlapping_instances_once),
		cmocka_unit_test(with_all_threads_a_thread_or_process_need_not_have_the_instances),
		cmocka_unit_test(a_span_that_lasts_through_several_instances_is_listed_once),
		cmocka_unit_test(diff_scales_all_threads_by_the_chosen_instances_alone),
	};
	return RUN_TESTS(tests);
}
