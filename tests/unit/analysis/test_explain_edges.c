/* Tests that explain, spans and --pick agree on the instances that are open at an edge of the selected time. */
#include "analysis/explain/explain.h"
#include "analysis/tables/span_table.h"
#include "tests/support/scene.h"

#define HANG "main;serve;look_up;pthread_mutex_lock"

/* Adds a request on its own thread every 10 ms of the first second. Each waits for about 1 ms. */
static struct builder *serve(void)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "steady");
	for (uint64_t i = 0; i < 100; i++) {
		uint64_t start_ns = MS(10 * i + 1), end_ns = start_ns + MS(1) + 1000 * i;
		builder_begin(builder, thread, "request", NULL, start_ns);
		builder_wait(builder, thread, i % 2 ? "main;serve;look_up;fetch" : "main;serve;reply", WAIT_IO,
		             start_ns, end_ns);
		builder_end(builder, thread, end_ns);
	}
	builder->session.end_ns = MS(1000);
	return builder;
}

static thread_id add_clipped_wait(struct builder *builder, const char *stack, uint64_t start_ns, uint64_t end_ns)
{
	thread_id thread = builder_thread(builder, 1, 2, "stuck");
	builder_add(builder, (struct event){ .time_ns = end_ns,
	                                     .kind = EVENT_WAIT,
	                                     .wait_kind = WAIT_LOCK,
	                                     .flags = EVENT_FLAG_CLIPPED,
	                                     .thread = thread,
	                                     .stack = builder_stack(builder, stack),
	                                     .weight = end_ns - start_ns,
	                                     .duration_ns = end_ns - start_ns });
	return thread;
}

/* Begins a request that waits for a lock between these times. The caller decides how it ends. */
static thread_id add_hang(struct builder *builder, uint64_t start_ns, uint64_t end_ns)
{
	builder_begin(builder, builder_thread(builder, 1, 2, "stuck"), "request", "GET /stuck", start_ns);
	return add_clipped_wait(builder, HANG, start_ns, end_ns);
}

static const struct explanation *explain(struct builder *builder, struct selection selection)
{
	struct explanation *explanation = NULL;
	assert_ok(explain_query(scene_query(builder, selection), NULL, &explanation));
	return keep(explanation);
}

static const char *notices_of(const struct explanation *explanation)
{
	return scene_join((const char *const *)explanation->notices.lines);
}

static const struct span_row *first_row(struct builder *builder, struct selection selection)
{
	struct span_table *table = NULL;
	assert_ok(span_table_of_query(scene_query(builder, selection), (struct span_table_options){ .slowest = 1 },
	                              &table));
	return ((struct span_table *)keep(table))->rows;
}

static void assert_hang(struct builder *builder, struct selection selection, uint64_t length_ns)
{
	const struct explanation *explanation = explain(builder, selection);
	assert_int_equal(explanation->slow_count, 1);
	assert_int_equal(explanation->slow_lower_bound_count, 1);
	assert_int_equal(explanation->slow_ns, length_ns);
	assert_true(explanation->is_max_lower_bound && explanation->slowest->is_lower_bound);
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_string_equal(scene_join(explanation->causes->path.names), "main;serve;look_up");
	assert_int_equal(explanation->causes->excess, length_ns);
	assert_true(explanation->causes->is_lower_bound);

	const struct span_row *row = first_row(builder, selection);
	assert_int_equal(row->max_ns, length_ns);
	assert_true(row->is_lower_bound[SPAN_FIGURE_COUNT - 1] && row->slowest->is_lower_bound);

	selection.span = "request";
	selection.pick = PICK_SLOWEST;
	assert_int_equal(first_row(builder, selection)->total_ns, length_ns);
	assert_int_equal(explain(builder, selection)->slow_ns, length_ns);
}

static void assert_no_hang(struct builder *builder, struct selection selection)
{
	const struct explanation *explanation = explain(builder, selection);
	assert_int_equal(explanation->verdict, VERDICT_NOTHING_STANDS_OUT);
	assert_between((double)explanation->max_ns, 1e6, 1.1e6);
	assert_between((double)first_row(builder, selection)->max_ns, 1e6, 1.1e6);
	selection.span = "request";
	selection.pick = PICK_SLOWEST;
	assert_between((double)first_row(builder, selection)->total_ns, 1e6, 1.1e6);
}

TEST(an_instance_that_is_open_at_the_end_or_at_an_exit_leads)
{
	struct builder *at_end = serve();
	add_hang(at_end, MS(600), MS(1000));
	assert_hang(at_end, (struct selection){ 0 }, MS(400));

	struct builder *killed = serve();
	scene_event(killed, add_hang(killed, MS(600), MS(900)), EVENT_THREAD_EXIT, NULL, 0, MS(900));
	assert_hang(killed, (struct selection){ 0 }, MS(300));
}

TEST(an_instance_that_from_or_to_clips_counts_with_its_selected_part)
{
	struct builder *builder = serve();
	builder_end(builder, add_hang(builder, MS(200), MS(800)), MS(800));
	assert_hang(builder, (struct selection){ .to_ns = MS(500) }, MS(300));
	assert_hang(builder, (struct selection){ .from_ns = MS(600) }, MS(200));
	assert_hang(builder, (struct selection){ .from_ns = MS(300), .to_ns = MS(400) }, MS(100));
	assert_false(explain(builder, (struct selection){ 0 })->is_max_lower_bound);
}

TEST(a_hang_is_explained_even_if_no_instance_is_complete)
{
	struct builder *builder = serve();
	add_hang(builder, MS(600), MS(1000));
	assert_hang(builder, (struct selection){ .thread = "stuck" }, MS(400));
	assert_false(explain(builder, (struct selection){ .thread = "stuck" })->has_typical);
}

TEST(an_instance_that_began_before_the_recording_counts_from_its_start)
{
	struct builder *builder = serve();
	scene_event(builder, add_clipped_wait(builder, HANG, 0, MS(300)), EVENT_SPAN_END, "request", 0, MS(300));
	assert_hang(builder, (struct selection){ 0 }, MS(300));
	assert_contains(notices_of(explain(builder, (struct selection){ 0 })), "began before the recording. The");
	assert_lacks(notices_of(explain(builder, (struct selection){ 0 })), "not counted");
}

TEST(an_end_without_a_begin_is_no_instance_after_a_gap_or_on_a_new_thread)
{
	struct builder *builder = serve();
	thread_id lossy = builder_thread(builder, 1, 2, "lossy");
	scene_event(builder, lossy, EVENT_SPAN_GAP, NULL, 0, MS(290));
	scene_event(builder, lossy, EVENT_SPAN_END, "request", 0, MS(300));
	thread_id forked =
		catalog_add_thread(builder->catalog, (struct thread){ .pid = 3, .tid = 3, .start_time = MS(299) });
	scene_event(builder, forked, EVENT_SPAN_END, "request", 0, MS(300));
	assert_no_hang(builder, (struct selection){ 0 });
}

TEST(a_wait_from_before_the_recording_is_mentioned_if_it_seems_to_be_inside_an_instance)
{
	struct builder *inside = serve(), *idle = serve();
	add_clipped_wait(inside, HANG, 0, MS(1000));
	assert_contains(notices_of(explain(inside, (struct selection){ 0 })), "at least 1.00 s, in look_up");
	add_clipped_wait(idle, "main;serve;next_job;pthread_cond_wait", 0, MS(1000));
	assert_lacks(notices_of(explain(idle, (struct selection){ 0 })), "next_job");
}

TEST(an_abandoned_span_is_no_instance_even_where_to_clips_it)
{
	struct builder *skipped_end = serve();
	thread_id thread = add_hang(skipped_end, MS(200), MS(800));
	builder_add(skipped_end, (struct event){ .time_ns = MS(800),
	                                         .kind = EVENT_SPAN_END,
	                                         .flags = EVENT_FLAG_ABANDONED,
	                                         .thread = thread });
	struct builder *returned = serve();
	scene_event(returned, add_hang(returned, MS(200), MS(1000)), EVENT_SPAN_FUNCTION_LEFT, "request", 0, MS(200));
	for (uint64_t to_ns = 0; to_ns <= MS(500); to_ns += MS(500)) {
		assert_no_hang(skipped_end, (struct selection){ .to_ns = to_ns });
		assert_no_hang(returned, (struct selection){ .to_ns = to_ns });
	}

	struct builder *lossy = serve();
	scene_event(lossy, add_hang(lossy, MS(200), MS(800)), EVENT_SPAN_GAP, NULL, 0, MS(800));
	assert_no_hang(lossy, (struct selection){ 0 });
}

TEST(an_abandoned_span_gets_none_of_the_idle_time_before_its_loss_is_found)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "backend");
	for (int i = 0; i < 2; i++) {
		builder_begin(builder, thread, "query", NULL, MS(100 * i));
		/* The query waits for 2 ms, and then the thread runs for 30 ms, during which it leaves the function. */
		builder_add(builder, (struct event){ MS(100 * i + 32), EVENT_SPAN_FUNCTION_LEFT, .thread = thread,
		                                     .site = builder_site(builder, "query"), .duration_ns = MS(30) });
		builder_wait(builder, thread, "main;read_command", WAIT_IO, MS(100 * i + 32), MS(100 * i + 99));
		if (!i)
			builder_add(builder, (struct event){ .time_ns = MS(100),
			                                     .kind = EVENT_SPAN_END,
			                                     .flags = EVENT_FLAG_ABANDONED,
			                                     .thread = thread });
	}
	const struct span_row *row = first_row(builder, (struct selection){ .profile = "off-cpu" });
	assert_true(row->count == 2 && !span_row_has_lengths(row));
	assert_int_equal(row->total_ns, MS(4));
	assert_int_equal(row->weight, 0);
}

TEST(an_open_span_does_not_last_through_a_later_recording)
{
	struct builder *builder = serve();
	add_hang(builder, MS(600), MS(1000));
	builder_next_segment(builder);
	builder->session.id++;
	builder->session.start_unix_ns += MS(60000);
	builder->session.start_ns = MS(60000);
	builder_samples(builder, builder_thread(builder, 7, 7, "later"), "main", MS(60000), 2000);
	assert_hang(builder, (struct selection){ 0 }, MS(400));
}

TEST(the_last_frame_is_a_hang_unless_its_thread_exits)
{
	for (int exits = 0; exits < 2; exits++) {
		struct builder *builder = scene_create();
		thread_id thread = builder_thread(builder, 1, 1, "game");
		for (int i = 0; i <= 50; i++)
			scene_event(builder, thread, EVENT_FRAME, "frame", 0, MS(16 * i));
		builder_samples(builder, thread, "main;save", MS(800), 500);
		scene_event(builder, thread, exits ? EVENT_THREAD_EXIT : EVENT_MARK, "last", 0, MS(1300));
		const struct explanation *explanation = explain(builder, (struct selection){ 0 });
		assert_int_equal(explanation->max_ns, exits ? MS(16) : MS(500));
		assert_contains(notices_of(explanation), exits ? "add --to 1.295s" : "had not ended");
		assert_int_equal(explain(builder, (struct selection){ .to_ns = MS(1295) })->slow_ns, MS(495));
	}
}

TEST(an_open_async_span_leads)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "loop");
	for (uint64_t id = 1; id <= 50; id++) {
		scene_event(builder, thread, EVENT_ASYNC_BEGIN, "job", id, MS(10 * id));
		if (id != 20)
			scene_event(builder, thread, EVENT_ASYNC_END, NULL, id, MS(10 * id + 1));
	}
	const struct explanation *explanation = explain(builder, (struct selection){ 0 });
	assert_int_equal(explanation->slow_ns, MS(301));
	assert_string_equal(explanation->causes->idle_span, "job");
	assert_contains(notices_of(explanation), "an end is missing");
}

TEST(a_span_around_the_main_loop_is_not_taken_for_a_hang)
{
	struct builder *builder = serve();
	builder_begin(builder, 1, "main loop", NULL, 0);
	assert_string_equal(explain(builder, (struct selection){ 0 })->span, "request");
}

/* Adds three requests that wait 50 ms for the disk. */
static void add_stalls(struct builder *builder)
{
	thread_id thread = builder_thread(builder, 1, 3, "unlucky");
	for (int i = 1; i <= 3; i++) {
		builder_begin(builder, thread, "request", NULL, MS(100 * i));
		builder_wait(builder, thread, "main;serve;flush", WAIT_IO, MS(100 * i), MS(100 * i + 50));
		builder_end(builder, thread, MS(100 * i + 50));
	}
}

TEST(an_open_instance_does_not_hide_the_slow_ones_that_ended)
{
	static const char *const open_spans[] = { "request", "wait for a job" };
	for (size_t i = 0; i < COUNT_OF(open_spans); i++) {
		struct builder *builder = serve();
		add_stalls(builder);
		builder_begin(builder, add_clipped_wait(builder, "main;next_job", MS(10), MS(1000)), open_spans[i],
		              NULL, MS(10));
		const struct explanation *explanation = explain(builder, (struct selection){ 0 });
		assert_string_equal(explanation->span, open_spans[i]);
		assert_int_equal(explanation->slow_ns, MS(990));
		assert_non_null(explanation->complete);
		assert_string_equal(explanation->complete->span, "request");
		assert_true(explanation->complete->slow_count == 3 && explanation->complete->slow_ns == MS(50));
		assert_string_equal(scene_join(explanation->complete->causes->path.names), "main;serve;flush");
	}
	struct builder *only_hang = serve();
	add_hang(only_hang, MS(600), MS(1000));
	assert_null(explain(only_hang, (struct selection){ 0 })->complete);
}

TEST(a_percentile_that_open_instances_could_raise_is_a_lower_bound)
{
	struct distribution measured = { 0 };
	size_t budget = DISTRIBUTION_BUDGET;
	for (uint64_t i = 0; i < 100; i++)
		distribution_add(&measured, i < 90 ? 10 : i < 97 ? 100 : 1000, &budget);
	AUTO_ARRAY(uint64_t) bounds = NULL;
	for (int i = 0; i < 4; i++)
		arrput(bounds, 20);
	struct known_length median = lower_bounds_percentile(bounds, &measured, 50);
	struct known_length p95 = lower_bounds_percentile(bounds, &measured, 95);
	distribution_deinit(&measured);
	assert_true(median.ns == 10 && !median.is_lower_bound);
	assert_true(p95.ns == 100 && p95.is_lower_bound);
}

TEST(an_instance_that_has_just_begun_does_not_lower_the_percentiles)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "main");
	builder_span(builder, thread, "load", 0, MS(100));
	builder_begin(builder, thread, "load", NULL, MS(101));
	builder->session.end_ns = MS(102);
	assert_int_equal(first_row(builder, (struct selection){ 0 })->p50_ns, MS(100));
	assert_int_equal(first_row(builder, (struct selection){ .span = "load", .pick = PICK_FASTEST })->total_ns,
	                 MS(100));
}

static int compare_lengths(const void *left, const void *right)
{
	return COMPARE(((const struct known_length *)left)->ns, ((const struct known_length *)right)->ns);
}

TEST(percentiles_with_lower_bounds_equal_those_of_one_sorted_list)
{
	for (unsigned round = 0, seed = 1; round < 300; round++) {
		struct distribution measured = { 0 };
		size_t budget = DISTRIBUTION_BUDGET;
		AUTO_ARRAY(uint64_t) bounds = NULL;
		AUTO_ARRAY(struct known_length) all = NULL;
		/* Bounds are odd and measured lengths are even, so no two of different kinds are equal. */
		for (int i = rand_r(&seed) % 30; i > 0; i--) {
			arrput(all, ((struct known_length){ 2 * (rand_r(&seed) % 100), false }));
			distribution_add(&measured, arrlast(all).ns, &budget);
		}
		for (int i = rand_r(&seed) % 10; i > 0; i--) {
			arrput(bounds, 2 * (rand_r(&seed) % 150) + 1);
			if (arrlast(bounds) > distribution_percentile(&measured, 50))
				arrput(all, ((struct known_length){ arrlast(bounds), true }));
		}
		ARRAY_SORT(all, compare_lengths);
		lower_bounds_finish(&bounds, &measured);
		for (size_t percent = 25; all && percent <= 100; percent += 25) {
			struct known_length expected = all[(arrlenu(all) * percent + 99) / 100 - 1];
			struct known_length found = lower_bounds_percentile(bounds, &measured, (double)percent);
			assert_int_equal(found.ns, expected.ns);
			/* The figure is also a lower bound if it would be over 10% larger, were all bounds to grow
			 * without end. */
			size_t rank = (arrlenu(all) * percent + 99) / 100;
			uint64_t highest_ns =
				rank > measured.count ? UINT64_MAX : distribution_at_rank(&measured, rank);
			assert_int_equal(found.is_lower_bound,
			                 expected.is_lower_bound ||
			                         (percent < 100 && (double)highest_ns > 1.1 * (double)expected.ns));
		}
		distribution_deinit(&measured);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_instance_that_is_open_at_the_end_or_at_an_exit_leads),
		cmocka_unit_test(an_instance_that_from_or_to_clips_counts_with_its_selected_part),
		cmocka_unit_test(a_hang_is_explained_even_if_no_instance_is_complete),
		cmocka_unit_test(an_instance_that_began_before_the_recording_counts_from_its_start),
		cmocka_unit_test(an_end_without_a_begin_is_no_instance_after_a_gap_or_on_a_new_thread),
		cmocka_unit_test(a_wait_from_before_the_recording_is_mentioned_if_it_seems_to_be_inside_an_instance),
		cmocka_unit_test(an_abandoned_span_is_no_instance_even_where_to_clips_it),
		cmocka_unit_test(an_abandoned_span_gets_none_of_the_idle_time_before_its_loss_is_found),
		cmocka_unit_test(an_open_span_does_not_last_through_a_later_recording),
		cmocka_unit_test(the_last_frame_is_a_hang_unless_its_thread_exits),
		cmocka_unit_test(an_open_async_span_leads),
		cmocka_unit_test(a_span_around_the_main_loop_is_not_taken_for_a_hang),
		cmocka_unit_test(an_open_instance_does_not_hide_the_slow_ones_that_ended),
		cmocka_unit_test(a_percentile_that_open_instances_could_raise_is_a_lower_bound),
		cmocka_unit_test(an_instance_that_has_just_begun_does_not_lower_the_percentiles),
		cmocka_unit_test(percentiles_with_lower_bounds_equal_those_of_one_sorted_list),
	};
	return RUN_TESTS(tests);
}
