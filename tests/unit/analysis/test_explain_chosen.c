/* What explain compares when --tag or --longer-than chooses instances. */
#include "analysis/explain/explain.h"
#include "tests/support/scene.h"

static uint64_t add_requests(struct builder *builder, uint64_t time_ns, size_t count, const char *tag,
                             const char *extra, uint64_t extra_ms)
{
	thread_id worker = builder_thread(builder, 1, 1, "worker");
	for (size_t i = 0; i < count; i++) {
		builder_begin(builder, worker, "request", tag, time_ns);
		builder_span(builder, worker, "parse", time_ns, time_ns + MS(1));
		builder_samples(builder, worker, "main;handle;parse", time_ns, 1);
		builder_samples(builder, worker, text_of("main;handle;%s", extra), time_ns + MS(1), extra_ms);
		builder_end(builder, worker, time_ns + MS(1 + extra_ms));
		time_ns += MS(2 + extra_ms);
	}
	return time_ns;
}

/* /home takes 2 ms, /export always 41 ms, and /search 11 ms but twice 101 ms. /admin is one request of 501 ms. */
static struct builder *build_server(void)
{
	struct builder *builder = scene_create();
	uint64_t time_ns = add_requests(builder, 0, 100, "/home", "render", 1);
	time_ns = add_requests(builder, time_ns, 10, "/export", "compress", 40);
	time_ns = add_requests(builder, time_ns, 20, "/search", "look_up", 10);
	time_ns = add_requests(builder, time_ns, 2, "/search", "reindex", 100);
	add_requests(builder, time_ns, 1, "/admin", "vacuum", 500);
	return builder;
}

struct expected {
	uint64_t count;
	uint64_t slow_count;
	uint64_t typical_ms;
	const char *cause;
	const char *notice;
};

/* The command's query keeps all instances, and that of the HTML report does not. Both must give the same answer. */
static void check(struct selection selection, struct expected expected)
{
	for (int keeps_all = 0; keeps_all <= 1; keeps_all++) {
		selection.keeps_all_instances = keeps_all;
		AUTO(explanation_free) struct explanation *explanation = NULL;
		assert_ok(explain_query(scene_query(build_server(), selection), NULL, &explanation));
		assert_string_equal(explanation->span, "request");
		assert_int_equal(explanation->count, expected.count);
		assert_int_equal(explanation->slow_count, expected.slow_count);
		assert_int_equal(explanation->typical_ns, MS(expected.typical_ms));
		assert_string_equal(arrlast(explanation->causes->path.names), expected.cause);
		assert_contains(scene_join((const char *const *)explanation->notices.lines), expected.notice);
	}
}

TEST(the_longer_instances_are_the_slow_ones)
{
	check((struct selection){ .longer_than_ns = MS(50) }, (struct expected){ 133, 3, 2, "vacuum", "" });
	check((struct selection){ .longer_than_ns = MS(30) }, (struct expected){ 133, 13, 2, "vacuum", "" });
	check((struct selection){ .longer_than_ns = MS(50), .pick = PICK_FASTEST },
	      (struct expected){ 133, 1, 2, "reindex", "" });
	check((struct selection){ .longer_than_ns = MS(30), .pick = PICK_P99 },
	      (struct expected){ 133, 1, 2, "vacuum", "" });
}

TEST(if_all_are_longer_the_outliers_are_the_slow_ones)
{
	AUTO(explanation_free) struct explanation *plain = NULL;
	assert_ok(explain_query(scene_query(build_server(), (struct selection){ 0 }), NULL, &plain));
	check((struct selection){ .longer_than_ns = MS(1.5) },
	      (struct expected){ 133, plain->slow_count, 2, "vacuum", "compared with each other" });
}

TEST(instances_with_a_tag_are_compared_with_each_other)
{
	check((struct selection){ .tag = "/search" },
	      (struct expected){ 22, 2, 11, "reindex", "--longer-than 2000us" });
	check((struct selection){ .tag = "/s*", .pick = PICK_SLOWEST },
	      (struct expected){ 22, 1, 11, "reindex", "Only the instances that are tagged '/s*'" });
	check((struct selection){ .tag = "/search", .longer_than_ns = MS(20) },
	      (struct expected){ 22, 2, 11, "reindex", "Only the instances" });
}

TEST(a_single_request_or_an_endpoint_that_is_always_slow_is_compared_with_all_others)
{
	check((struct selection){ .tag = "/admin" }, (struct expected){ 133, 1, 2, "vacuum", "Only one instance" });
	check((struct selection){ .tag = "/export" }, (struct expected){ 133, 10, 2, "compress", "None stands out" });
	check((struct selection){ .tag = "/export", .pick = PICK_LATEST },
	      (struct expected){ 133, 1, 2, "compress", "None stands out" });
	check((struct selection){ .tag = "/search", .longer_than_ns = MS(2) },
	      (struct expected){ 133, 22, 2, "look_up", "Too few with such a tag" });
}

TEST(all_threads_does_not_change_what_is_compared)
{
	check((struct selection){ .tag = "/export", .all_threads = true },
	      (struct expected){ 133, 10, 2, "compress", "None stands out" });
}

TEST(a_tag_that_is_not_slow_or_does_not_exist_gets_no_cause)
{
	AUTO(explanation_free) struct explanation *explanation = NULL;
	struct selection selection = { .tag = "/home", .keeps_all_instances = true };
	assert_ok(explain_query(scene_query(build_server(), selection), NULL, &explanation));
	assert_int_equal(explanation->verdict, VERDICT_NOTHING_STANDS_OUT);
	selection.tag = "/serch";
	assert_fails_with(explain_query(scene_query(build_server(), selection), NULL, &explanation),
	                  "did you mean '/search'");
}

TEST(the_tag_of_one_span_does_not_apply_to_the_spans_inside_it)
{
	AUTO(explanation_free) struct explanation *explanation = NULL;
	struct query *query = scene_query(build_server(), (struct selection){ .span = "request", .tag = "/admin" });
	assert_ok(explain_query(query, "parse", &explanation));
	assert_int_equal(explanation->count, 133);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_longer_instances_are_the_slow_ones),
		cmocka_unit_test(if_all_are_longer_the_outliers_are_the_slow_ones),
		cmocka_unit_test(instances_with_a_tag_are_compared_with_each_other),
		cmocka_unit_test(a_single_request_or_an_endpoint_that_is_always_slow_is_compared_with_all_others),
		cmocka_unit_test(all_threads_does_not_change_what_is_compared),
		cmocka_unit_test(a_tag_that_is_not_slow_or_does_not_exist_gets_no_cause),
		cmocka_unit_test(the_tag_of_one_span_does_not_apply_to_the_spans_inside_it),
	};
	return RUN_TESTS(tests);
}
