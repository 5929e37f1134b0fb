#include "analysis/explain/explain.h"
#include "tests/support/scene.h"

/* A simulated server. Its worker thread is sampled once in each millisecond of CPU time. */
struct server {
	struct builder *builder;
	thread_id worker;
	thread_id janitor;
	uint64_t now_ns;
	uint64_t until_sample_ns;
	unsigned seed;
};

static void compute(struct server *server, const char *stack, double duration_ms)
{
	uint64_t left_ns = MS(duration_ms);
	for (; server->until_sample_ns < left_ns; server->until_sample_ns = MS(1)) {
		server->now_ns += server->until_sample_ns;
		left_ns -= server->until_sample_ns;
		builder_sample(server->builder, server->worker, text_of("main;serve;handle;%s", stack), server->now_ns);
	}
	server->until_sample_ns -= left_ns;
	server->now_ns += left_ns;
}

static void block(struct server *server, const char *stack, enum wait_kind kind, double duration_ms)
{
	builder_wait(server->builder, server->worker, text_of("main;serve;handle;%s;schedule_[k]", stack), kind,
	             server->now_ns, server->now_ns + MS(duration_ms));
	server->now_ns += MS(duration_ms);
}

static void wait_for_janitor(struct server *server, double duration_ms)
{
	struct window time = { server->now_ns, server->now_ns + MS(duration_ms) };
	scene_lock_wait(server->builder, server->worker, "main;serve;handle;cache_lookup;pthread_mutex_lock;futex_[k]",
	                time, server->janitor, "janitor_main;sweep;pthread_mutex_unlock");
	server->now_ns = time.end_ns;
}

static double around(struct server *server, double value)
{
	return value * (0.9 + rand_r(&server->seed) % 200 / 1000.0);
}

/* Adds extra work or waits to the end of the request with this number. */
typedef void plant(struct server *server, int number);

/* Records `count` requests that each compute for about `typical_ms`, and then run `extra` unless it is NULL. */
static struct builder *serve(int count, double typical_ms, plant *extra, unsigned seed)
{
	struct builder *builder = scene_create();
	struct server server = { builder, builder_thread(builder, 1, 1, "worker"),
		                 builder_thread(builder, 1, 2, "janitor"), .until_sample_ns = MS(0.5), .seed = seed };
	for (int number = 0; number < count; number++) {
		builder_begin(builder, server.worker, "request", text_of("GET /%d", number), server.now_ns);
		compute(&server, "parse", around(&server, typical_ms * 0.4));
		compute(&server, "render", around(&server, typical_ms * 0.6));
		if (extra)
			extra(&server, number);
		builder_end(builder, server.worker, server.now_ns);
		server.now_ns += MS(0.1);
	}
	return builder;
}

static const struct explanation *explain(struct builder *builder, struct selection selection)
{
	struct explanation *explanation = NULL;
	assert_ok(explain_query(scene_query(builder, selection), NULL, &explanation));
	return keep(explanation);
}

static const struct explanation *explain_planted(plant *extra)
{
	return explain(serve(600, 1.1, extra, 1), (struct selection){ 0 });
}

static void assert_cause(const struct explanation *explanation, ptrdiff_t rank, enum activity kind, const char *stack,
                         uint64_t hits)
{
	assert_true(rank < arrlen(explanation->causes));
	const struct cause *cause = &explanation->causes[rank];
	assert_string_equal(activity_names[cause->kind], activity_names[kind]);
	assert_string_equal(scene_join(cause->path.names), text_of("main;serve;handle%s%s", *stack ? ";" : "", stack));
	assert_int_equal(cause->hits, hits);
}

static const char *notices_of(const struct explanation *explanation)
{
	return scene_join((const char *const *)explanation->notices.lines);
}

static void plant_mix(struct server *server, int number)
{
	if (number % 300 == 50) {
		builder_samples(server->builder, server->janitor, "janitor_main;compact_cache;hash", server->now_ns,
		                10);
		builder_samples(server->builder, server->janitor, "janitor_main;compact_cache;move",
		                server->now_ns + MS(10), 9);
		builder_samples(server->builder, server->janitor, "janitor_main;compact_cache", server->now_ns + MS(19),
		                7);
		wait_for_janitor(server, 27);
	} else if (number % 300 == 150) {
		compute(server, "rehash_table", 21);
	} else if (number % 300 == 250) {
		block(server, "fetch_backend", WAIT_SLEEP, 15);
	}
}

TEST(several_causes_are_told_apart_and_ranked)
{
	const struct explanation *explanation = explain_planted(plant_mix);
	assert_int_equal(explanation->slow_count, 6);
	assert_between((double)explanation->typical_ns, 1.05e6, 1.15e6);
	assert_between((double)explanation->slow_ns, 22e6, 22.2e6);
	assert_int_equal(arrlen(explanation->causes), 3);
	assert_cause(explanation, 0, ACTIVITY_LOCK, "cache_lookup", 2);
	assert_cause(explanation, 1, ACTIVITY_CPU, "rehash_table", 2);
	assert_cause(explanation, 2, ACTIVITY_SLEEP, "fetch_backend", 2);
	assert_int_equal(explanation->causes[0].excess, MS(9));
	assert_between((double)explanation->causes[1].excess, 6.6e6, 7.4e6);
	assert_string_equal(explanation->causes[0].path.call, "pthread_mutex_lock");
	assert_string_equal(explanation->causes[0].holders->thread_name, "janitor");
	assert_string_equal(scene_join(explanation->causes[0].holders->path.names), "janitor_main;compact_cache");
	assert_int_equal(strtol(explanation->slowest[0].tag + strlen("GET /"), NULL, 10) % 300, 50);
	assert_null(explanation->notices.lines);
}

static void plant_unsampled_holder(struct server *server, int number)
{
	if (number % 100 == 7)
		wait_for_janitor(server, 20);
}

TEST(a_holder_without_samples_is_shown_where_it_released_the_lock)
{
	const struct explanation *explanation = explain_planted(plant_unsampled_holder);
	assert_string_equal(scene_join(explanation->causes[0].holders->path.names), "janitor_main;sweep");
}

static void plant_queue(struct server *server, int number)
{
	if (number % 100 != 7)
		return;
	struct builder *builder = server->builder;
	thread_id ahead = builder_thread(builder, 1, 3, "ahead");
	builder_wait(builder, server->janitor, "janitor_main;flush;write_[k]", WAIT_IO, server->now_ns,
	             server->now_ns + MS(19));
	scene_lock_wait(builder, ahead, "other", (struct window){ server->now_ns, server->now_ns + MS(19.5) },
	                server->janitor, "x");
	scene_lock_wait(builder, server->worker, "main;serve;handle;cache_lookup",
	                (struct window){ server->now_ns, server->now_ns + MS(20) }, ahead, "other");
	server->now_ns += MS(20);
}

TEST(blame_skips_a_waker_that_was_queueing_for_the_same_lock)
{
	const struct stack_group *holder = explain_planted(plant_queue)->causes[0].holders;
	assert_string_equal(holder->thread_name, "janitor");
	assert_string_equal(scene_join(holder->path.names), "janitor_main;flush");
	assert_int_equal(holder->activity, ACTIVITY_IO);
}

static void plant_scattered(struct server *server, int number)
{
	static const char *const leaves[] = { "rehash", "rehash;hash", "rehash;insert;probe",
		                              "rehash;std::copy;fault_[k]" };
	for (size_t i = 0; number % 100 == 7 && i < COUNT_OF(leaves); i++)
		compute(server, leaves[i], 6);
}

TEST(a_cause_is_named_where_slow_and_typical_diverge_and_not_at_its_leaves)
{
	const struct explanation *explanation = explain_planted(plant_scattered);
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_cause(explanation, 0, ACTIVITY_CPU, "rehash", 6);
}

static void plant_two_at_once(struct server *server, int number)
{
	if (number % 100 == 7) {
		compute(server, "compress", 20);
		compute(server, "encrypt", 10);
	}
}

static void plant_two_below_one(struct server *server, int number)
{
	if (number % 100 == 7)
		compute(server, number % 300 == 7 ? "maintain;collect" : "maintain;resize", 20);
}

TEST(causes_of_one_kind_are_told_apart)
{
	const struct explanation *together = explain_planted(plant_two_at_once);
	assert_cause(together, 0, ACTIVITY_CPU, "compress", 6);
	assert_cause(together, 1, ACTIVITY_CPU, "encrypt", 6);
	const struct explanation *apart = explain_planted(plant_two_below_one);
	assert_cause(apart, 0, ACTIVITY_CPU, "maintain;resize", 4);
	assert_cause(apart, 1, ACTIVITY_CPU, "maintain;collect", 2);
}

static void plant_larger_request(struct server *server, int number)
{
	if (number % 100 == 7) {
		compute(server, "parse", 12);
		compute(server, "render", 18);
	}
}

TEST(more_of_the_same_work_is_one_cause)
{
	const struct explanation *explanation = explain_planted(plant_larger_request);
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_cause(explanation, 0, ACTIVITY_CPU, "", 6);
}

static void plant_preemption(struct server *server, int number)
{
	if (number % 100 == 7)
		block(server, number % 200 == 7 ? "parse" : "render", WAIT_PREEMPTED, 20);
}

TEST(preemption_is_one_cause_wherever_it_happens)
{
	const struct explanation *explanation = explain_planted(plant_preemption);
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_cause(explanation, 0, ACTIVITY_RUNQUEUE, "", 6);
}

static void plant_usual_sleep(struct server *server, int number)
{
	block(server, "usual_wait", WAIT_IO, 30);
	if (number % 10 == 7)
		block(server, "retry", WAIT_SLEEP, 20);
}

TEST(what_every_instance_does_is_no_cause_and_a_tenth_may_be_slow)
{
	const struct explanation *explanation = explain_planted(plant_usual_sleep);
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_cause(explanation, 0, ACTIVITY_SLEEP, "retry", 60);
}

static void plant_even_spread(struct server *server, __attribute__((unused)) int number)
{
	compute(server, "vary", rand_r(&server->seed) % 4000 / 1000.0);
}

TEST(nothing_is_named_where_nothing_stands_out)
{
	for (unsigned seed = 0; seed < 20; seed++) {
		const struct explanation *explanation =
			explain(serve(300, 0.2 + seed / 4.0, seed % 2 ? plant_even_spread : NULL, seed),
		                (struct selection){ 0 });
		assert_int_equal(explanation->count, 300);
		assert_null(explanation->causes);
		assert_int_equal(explanation->verdict, VERDICT_NOTHING_STANDS_OUT);
	}
}

static void plant_slight_work(struct server *server, int number)
{
	if (number % 20 == 7)
		compute(server, "extra", 2);
}

TEST(chance_samples_are_no_cause_even_among_picked_instances)
{
	for (unsigned seed = 0; seed < 20; seed++) {
		struct selection tail = { .span = "request", .pick = PICK_P95 };
		const struct explanation *by_chance = explain(serve(400, 0.7, NULL, seed), tail);
		assert_between(by_chance->slow_count, 20, 25);
		assert_int_equal(by_chance->verdict, VERDICT_UNEXPLAINED);
		assert_null(by_chance->causes);

		/* Among the same chance samples, two more in each slow instance are a cause. */
		const struct explanation *planted = explain(serve(400, 0.7, plant_slight_work, seed), tail);
		assert_int_equal(arrlen(planted->causes), 1);
		assert_cause(planted, 0, ACTIVITY_CPU, "extra", 20);
	}
}

static void plant_brief_work(struct server *server, int number)
{
	if (number % 100 == 7)
		compute(server, "extra", 0.1);
}

TEST(too_few_samples_or_instances_are_reported)
{
	const struct explanation *brief = explain(serve(600, 0.05, plant_brief_work, 1), (struct selection){ 0 });
	assert_null(brief->causes);
	assert_contains(notices_of(brief), "too few samples");
	assert_int_equal(explain(serve(3, 1, NULL, 1), (struct selection){ 0 })->verdict, VERDICT_TOO_FEW_INSTANCES);
}

TEST(instances_that_a_sample_slowed_are_not_blamed_on_the_sampled_code)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "main");
	for (uint64_t i = 0; i < 10000; i++) {
		bool is_sampled = i % 200 == 0;
		builder_span(builder, thread, "get", i * 20000, i * 20000 + (is_sampled ? 15000 : 5000));
		if (is_sampled)
			builder_sample(builder, thread, "main;get", i * 20000 + 100);
	}
	const struct explanation *explanation = explain(builder, (struct selection){ 0 });
	assert_null(explanation->causes);
	assert_contains(notices_of(explanation), "being sampled is what slowed them");
}

static void plant_unrecorded_wait(struct server *server, int number)
{
	server->now_ns += number % 100 == 7 ? MS(20) : 0;
}

TEST(time_off_the_cpu_is_unexplained_without_off_cpu)
{
	const struct explanation *explanation = explain_planted(plant_unrecorded_wait);
	assert_null(explanation->causes);
	assert_between((double)explanation->unexplained_ns, 19.5e6, 20.5e6);
	assert_contains(notices_of(explanation), "Record with --off-cpu");
}

static void plant_children(struct server *server, int number)
{
	for (int i = 0; i < (number % 100 == 7 ? 40 : 1); i++) {
		builder_begin(server->builder, server->worker, "query", NULL, server->now_ns);
		block(server, "ask", WAIT_IO, 0.5);
		builder_end(server->builder, server->worker, server->now_ns);
	}
}

TEST(child_spans_show_their_excess_and_their_calls)
{
	const struct explanation *explanation = explain_planted(plant_children);
	assert_string_equal(explanation->span, "request");
	assert_int_equal(arrlen(explanation->children), 1);
	assert_int_equal(explanation->children->excess_ns, MS(19.5));
	assert_true(explanation->children->slow_calls == 40 && explanation->children->typical_calls == 1);
}

static void plant_slow_child_and_long_neighbour(struct server *server, int number)
{
	builder_span(server->builder, server->janitor, "steady", MS(100 * number), MS(100 * number + 90));
	builder_begin(server->builder, server->worker, "query", NULL, server->now_ns);
	block(server, "ask", WAIT_IO, number % 100 == 7 ? 20 : 0.01);
	builder_end(server->builder, server->worker, server->now_ns);
}

TEST(the_outermost_span_with_the_costliest_tail_is_chosen)
{
	const struct explanation *explanation = explain_planted(plant_slow_child_and_long_neighbour);
	assert_string_equal(explanation->span, "request");
	assert_cause(explanation, 0, ACTIVITY_IO, "ask", 6);
}

TEST(a_pick_says_which_instances_are_slow)
{
	const struct explanation *explanation =
		explain(serve(600, 1.1, plant_mix, 1), (struct selection){ .span = "request", .pick = PICK_SLOWEST });
	assert_int_equal(explanation->slow_count, 1);
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_cause(explanation, 0, ACTIVITY_LOCK, "cache_lookup", 1);
}

static void plant_allocations(struct server *server, int number)
{
	bool is_slow = number % 100 == 7;
	compute(server, "work", is_slow ? 20 : 0);
	for (int i = 0; i < (is_slow ? 11 : 1); i++)
		builder_add(server->builder,
		            (struct event){ .time_ns = server->now_ns,
		                            .kind = EVENT_ALLOCATE,
		                            .thread = server->worker,
		                            .weight = 4096,
		                            .stack = builder_stack(server->builder, i ? "main;serve;handle;grow"
		                                                                      : "main;serve;handle;usual") });
}

TEST(another_profile_compares_its_own_measure)
{
	const struct explanation *bytes =
		explain(serve(600, 1.1, plant_allocations, 1), (struct selection){ .profile = "alloc" });
	assert_cause(bytes, 0, ACTIVITY_CPU, "grow", 6);
	assert_int_equal(bytes->causes[0].excess, 40960);

	const struct explanation *locks =
		explain(serve(600, 1.1, plant_mix, 1), (struct selection){ .profile = "lock" });
	assert_int_equal(arrlen(locks->causes), 1);
	assert_contains(notices_of(locks), "outside the lock profile");
}

TEST(an_async_span_is_slow_for_its_workers_and_for_the_time_without_one)
{
	struct builder *builder = scene_create();
	thread_id front = builder_thread(builder, 1, 1, "front"), pool = builder_thread(builder, 1, 2, "pool");
	for (uint64_t id = 0; id < 400; id++) {
		uint64_t start_ns = MS(50 * id), resume_ns = start_ns + MS(id % 200 == 1 ? 30 : 1);
		size_t work_ms = id % 200 == 2 ? 21 : 1;
		scene_event(builder, front, EVENT_ASYNC_BEGIN, "job", id, start_ns);
		scene_event(builder, pool, EVENT_ASYNC_RESUME, NULL, id, resume_ns);
		builder_samples(builder, pool, "main;serve;handle;work", resume_ns, work_ms);
		scene_event(builder, pool, EVENT_ASYNC_END, NULL, id, resume_ns + MS(work_ms));
	}
	const struct explanation *explanation = explain(builder, (struct selection){ 0 });
	assert_string_equal(explanation->causes[0].idle_span, "job");
	assert_int_equal(explanation->causes[0].excess, MS(14.5));
	assert_cause(explanation, 1, ACTIVITY_CPU, "work", 2);

	AUTO(query_free) struct query *query = NULL;
	assert_ok(query_create(builder->recording, &(struct selection){ .span = "job", .thread = "front" }, &query));
	AUTO(explanation_free) struct explanation *of_one_thread = NULL;
	assert_ok(explain_query(query, NULL, &of_one_thread));
	assert_contains(notices_of(of_one_thread), "Leave out --thread");
}

TEST(a_frame_that_misses_its_deadline_by_a_few_milliseconds_is_explained)
{
	struct builder *builder = scene_create();
	struct server game = { builder, builder_thread(builder, 1, 1, "game"), .until_sample_ns = MS(0.5) };
	for (int frame = 0; frame < 300; frame++) {
		scene_event(builder, game.worker, EVENT_FRAME, "frame", 0, game.now_ns);
		compute(&game, "physics", frame == 99 ? 22 : 10);
		block(&game, "vsync", WAIT_SLEEP, frame == 99 ? 0.1 : 6.6);
	}
	const struct explanation *explanation = explain(builder, (struct selection){ 0 });
	assert_string_equal(explanation->span, "frame");
	assert_cause(explanation, 0, ACTIVITY_CPU, "physics", 1);
}

static void plant_recursion(struct server *server, __attribute__((unused)) int number)
{
	builder_begin(server->builder, server->worker, "request", NULL, server->now_ns);
	compute(server, "again", 0.5);
	builder_end(server->builder, server->worker, server->now_ns);
}

TEST(picking_a_recursive_instance_says_why_it_cannot_be_compared)
{
	struct selection selection = { .span = "request", .pick = PICK_LATEST };
	assert_contains(notices_of(explain(serve(10, 1, plant_recursion, 1), selection)), "inside another of its name");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(several_causes_are_told_apart_and_ranked),
		cmocka_unit_test(a_holder_without_samples_is_shown_where_it_released_the_lock),
		cmocka_unit_test(blame_skips_a_waker_that_was_queueing_for_the_same_lock),
		cmocka_unit_test(a_cause_is_named_where_slow_and_typical_diverge_and_not_at_its_leaves),
		cmocka_unit_test(causes_of_one_kind_are_told_apart),
		cmocka_unit_test(more_of_the_same_work_is_one_cause),
		cmocka_unit_test(preemption_is_one_cause_wherever_it_happens),
		cmocka_unit_test(what_every_instance_does_is_no_cause_and_a_tenth_may_be_slow),
		cmocka_unit_test(nothing_is_named_where_nothing_stands_out),
		cmocka_unit_test(chance_samples_are_no_cause_even_among_picked_instances),
		cmocka_unit_test(too_few_samples_or_instances_are_reported),
		cmocka_unit_test(instances_that_a_sample_slowed_are_not_blamed_on_the_sampled_code),
		cmocka_unit_test(time_off_the_cpu_is_unexplained_without_off_cpu),
		cmocka_unit_test(child_spans_show_their_excess_and_their_calls),
		cmocka_unit_test(the_outermost_span_with_the_costliest_tail_is_chosen),
		cmocka_unit_test(a_pick_says_which_instances_are_slow),
		cmocka_unit_test(another_profile_compares_its_own_measure),
		cmocka_unit_test(an_async_span_is_slow_for_its_workers_and_for_the_time_without_one),
		cmocka_unit_test(a_frame_that_misses_its_deadline_by_a_few_milliseconds_is_explained),
		cmocka_unit_test(picking_a_recursive_instance_says_why_it_cannot_be_compared),
	};
	return RUN_TESTS(tests);
}
