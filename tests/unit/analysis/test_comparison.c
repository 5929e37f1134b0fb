#include "analysis/diff/comparison.h"
#include "tests/support/scene.h"

struct simulated_run {
	int requests;
	/* The samples in each request: in the function `parse`, and spread at random over 50 other functions. */
	size_t parse_samples;
	size_t other_samples;
	const char *parse_name;
	/* How much longer every tenth request lasts. */
	double tail_ms;
	unsigned seed;
	/* The requests have no spans. */
	bool is_unmarked;
};

static struct query *query_of_run(struct simulated_run run, const char *span)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "main");
	uint64_t time_ns = 0;
	for (int request = 0; request < run.requests; request++) {
		if (!run.is_unmarked)
			builder_begin(builder, thread, "request", NULL, time_ns);
		builder_samples(builder, thread, run.parse_name ? run.parse_name : "parse", time_ns, run.parse_samples);
		time_ns += MS(run.parse_samples);
		for (size_t i = 0; i < run.other_samples; i++)
			builder_sample(builder, thread, text_of("other_%d", rand_r(&run.seed) % 50), time_ns += MS(1));
		time_ns += 1 + (uint64_t)rand_r(&run.seed) % MS(2) + (request % 10 ? 0 : MS(run.tail_ms));
		if (!run.is_unmarked)
			builder_end(builder, thread, time_ns);
	}
	return scene_query(builder, (struct selection){ .span = span });
}

static const struct comparison *compare(struct simulated_run old, struct simulated_run new, const char *span,
                                        enum basis basis)
{
	struct comparison *comparison = NULL;
	assert_ok(comparison_create(query_of_run(old, span), query_of_run(new, span), basis, &comparison));
	return keep(comparison);
}

static const char *regressions_above(const struct comparison *comparison, double percent)
{
	AUTO_ARRAY(struct regression) regressions = comparison_regressions(comparison, percent);
	const char *text = "";
	FOR_EACH(regression, regressions)
		text = text_of("%s%s:%s ", text, regression->name ? regression->name : "", regression->figure);
	return text;
}

TEST(runs_that_differ_only_in_length_and_by_chance_pass_any_gate)
{
	for (unsigned seed = 1; seed <= 6; seed++) {
		const struct comparison *comparison = compare((struct simulated_run){ 100, 2, 8, .seed = seed },
		                                              (struct simulated_run){ 300, 2, 8, .seed = 100 + seed },
		                                              NULL, seed % 2 ? BASIS_SHARE : BASIS_SECOND);
		assert_between(comparison->scale, 2.9, 3.1);
		assert_string_equal(regressions_above(comparison, 5), "");
	}
}

TEST(a_slower_function_comes_first_and_fails_a_gate_below_its_growth)
{
	struct simulated_run old = { 300, 2, 8, .seed = 1 }, new = { 150, 4, 8, .seed = 2 };
	const struct comparison *comparison = compare(old, new, "request", BASIS_AUTO);
	assert_string_equal(comparison->functions[0].name, "parse");
	assert_between(change_percent(&comparison->functions[0].self), 99.9, 100.1);
	assert_string_equal(regressions_above(comparison, 10), "request:p50 :total parse:self ");
	assert_string_equal(regressions_above(comparison, 50), "parse:self ");
	assert_string_equal(regressions_above(comparison, 110), "");
	assert_string_equal(regressions_above(compare(new, old, "request", BASIS_AUTO), 10), "");
}

TEST(a_faster_function_is_no_regression_of_the_others)
{
	for (int is_unmarked = 0; is_unmarked < 2; is_unmarked++) {
		struct simulated_run slow = { 300, 4, 8, .is_unmarked = is_unmarked },
				     fast = { 300, 4, 2, .is_unmarked = is_unmarked };
		const struct comparison *comparison = compare(slow, fast, NULL, BASIS_AUTO);
		assert_int_equal(comparison->basis, is_unmarked ? BASIS_RUN : BASIS_INSTANCE);
		assert_string_equal(regressions_above(comparison, 10), "");
	}
}

TEST(without_spans_runs_of_different_length_are_compared_by_share)
{
	struct simulated_run old = { 300, 2, 8, .seed = 1, .is_unmarked = true }, new = old;
	new.requests = 330;
	assert_string_equal(regressions_above(compare(old, new, NULL, BASIS_AUTO), 1), "");
	new = (struct simulated_run){ 100, 8, 8, .seed = 2, .is_unmarked = true };
	assert_string_equal(regressions_above(compare(old, new, NULL, BASIS_AUTO), 10), "parse:self ");
}

TEST(a_tail_that_moves_the_mean_fails_the_gate)
{
	struct simulated_run old = { 400, 1, 1, .seed = 1 }, new = { 400, 1, 1, .tail_ms = 20, .seed = 1 };
	assert_string_equal(regressions_above(compare(old, new, NULL, BASIS_AUTO), 20), "request:p95 ");
}

TEST(a_few_samples_are_noise_however_they_differ)
{
	const struct comparison *comparison =
		compare((struct simulated_run){ 2, 1, .other_samples = 0 },
	                (struct simulated_run){ 2, 3, .other_samples = 0 }, NULL, BASIS_RUN);
	assert_false(comparison->functions[0].self.is_significant);
	assert_false(comparison->spans[0].p50.is_significant);
}

TEST(a_compilers_copies_of_a_function_are_one_function)
{
	static const char *const copies[] = { "parse.constprop.0", "parse.isra.0.cold", "parse.cold", "parse.llvm.1234",
		                              "parse [clone .part.0]" };
	for (size_t i = 0; i < COUNT_OF(copies); i++) {
		const struct comparison *comparison =
			compare((struct simulated_run){ 5, 1, .other_samples = 0 },
		                (struct simulated_run){ 5, 1, .parse_name = copies[i] }, NULL, BASIS_RUN);
		assert_int_equal(arrlen(comparison->functions), 1);
	}
	assert_int_equal(
		arrlen(compare((struct simulated_run){ 5, 1, .other_samples = 0 },
	                       (struct simulated_run){ 5, 1, .parse_name = "parse.coldStart" }, NULL, BASIS_RUN)
	                       ->functions),
		2);
}

static struct query *query_of_waits(double backend_ms)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "main");
	for (uint64_t start_ns = 0; start_ns < MS(2000); start_ns += MS(20)) {
		builder_wait(builder, thread, "main;idle;schedule_[k]", WAIT_SLEEP, start_ns, start_ns + MS(5));
		builder_wait(builder, thread, "main;fetch>std::sleep;__libc_read;schedule_[k]", WAIT_IO,
		             start_ns + MS(5), start_ns + MS(5 + backend_ms));
	}
	return scene_query(builder, (struct selection){ .profile = "off-cpu" });
}

TEST(a_longer_wait_is_blamed_on_the_function_that_waited)
{
	AUTO(comparison_free) struct comparison *comparison = NULL;
	assert_ok(comparison_create(query_of_waits(2), query_of_waits(8), BASIS_RUN, &comparison));
	assert_string_equal(comparison->functions[0].name, "fetch");
	assert_between(change_percent(&comparison->functions[0].self), 299.9, 300.1);
	assert_true(comparison->functions[0].self.is_significant);
}

static struct query *query_of_allocations(uint64_t size_bytes)
{
	struct builder *builder = scene_create();
	builder_add(builder,
	            (struct event){ MS(1), EVENT_ALLOCATE, .thread = builder_thread(builder, 1, 1, "main"),
	                            .stack = builder_stack(builder, "main;load;std::vector::reserve;operator new"),
	                            .weight = size_bytes, .id = 8 });
	return scene_query(builder, (struct selection){ .profile = "alloc" });
}

TEST(more_memory_is_blamed_on_the_function_that_asked_for_it)
{
	AUTO(comparison_free) struct comparison *comparison = NULL;
	assert_ok(comparison_create(query_of_allocations(100), query_of_allocations(900), BASIS_RUN, &comparison));
	assert_string_equal(comparison->functions[0].name, "load");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(runs_that_differ_only_in_length_and_by_chance_pass_any_gate),
		cmocka_unit_test(a_slower_function_comes_first_and_fails_a_gate_below_its_growth),
		cmocka_unit_test(a_faster_function_is_no_regression_of_the_others),
		cmocka_unit_test(without_spans_runs_of_different_length_are_compared_by_share),
		cmocka_unit_test(a_tail_that_moves_the_mean_fails_the_gate),
		cmocka_unit_test(a_few_samples_are_noise_however_they_differ),
		cmocka_unit_test(a_compilers_copies_of_a_function_are_one_function),
		cmocka_unit_test(a_longer_wait_is_blamed_on_the_function_that_waited),
		cmocka_unit_test(more_memory_is_blamed_on_the_function_that_asked_for_it),
	};
	return RUN_TESTS(tests);
}
