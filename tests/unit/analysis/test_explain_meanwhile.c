/* Tests what explain says of other threads, counters and marks, on a simulated loop that spins for its worker. */
#include "analysis/explain/explain.h"
#include "report/coincidences.h"
#include "tests/support/scene.h"

#define TICKS 400
#define TYPICAL_MS 4
#define SLOW_MS 24

struct game {
	struct builder *builder;
	thread_id main;
	thread_id worker;
	thread_id other;
	/* The tick that is being simulated. */
	unsigned tick;
	uint64_t start_ns;
	/* 0 in a typical tick. Slow ticks have the numbers 1, 2 and 3 in turn, four times each. */
	unsigned hitch;
};

typedef void tick_function(struct game *game);

/* `simulate` adds what happens in each tick, apart from the main thread's spinning. */
static struct game play(tick_function *simulate)
{
	struct game game = { .builder = scene_create() };
	game.main = builder_thread(game.builder, 10, 10, "main");
	game.worker = builder_thread(game.builder, 10, 11, "worker");
	game.other = builder_thread(game.builder, 10, 12, "other");
	for (; game.tick < TICKS; game.tick++) {
		game.hitch = game.tick % 33 == 20 ? game.tick / 33 % 3 + 1 : 0;
		unsigned length_ms = game.hitch ? SLOW_MS : TYPICAL_MS;
		builder_span(game.builder, game.main, "tick", game.start_ns, game.start_ns + MS(length_ms));
		builder_samples(game.builder, game.main, "main;spin", game.start_ns, length_ms);
		if (simulate)
			simulate(&game);
		game.start_ns += MS(length_ms);
	}
	return game;
}

static struct explanation *explanation;
static const struct catalog *catalog;

static const struct coincidences *explain(struct game game, struct selection selection)
{
	explanation_free(explanation);
	struct query *query = scene_query(game.builder, selection);
	catalog = query_catalog(query);
	assert_ok(explain_query(query, "tick", &explanation));
	assert_int_equal(explanation->slow_count, selection.pick ? 1 : 12);
	return &explanation->coincidences;
}

static const struct coincidences *explain_ticks(tick_function *simulate)
{
	return explain(play(simulate), (struct selection){ 0 });
}

static void assert_other_thread(const struct other_thread *other, const char *stack, enum activity kind, uint64_t hits)
{
	assert_string_equal(scene_join(other->path.names), stack);
	assert_string_equal(catalog_thread_name(catalog, other->thread), "worker");
	assert_int_equal(other->kind, kind);
	assert_int_equal(other->hits, hits);
	assert_false(other->is_tentative);
}

static void three_slow_jobs(struct game *game)
{
	static const char *const jobs[] = { NULL, "work;job;replan", "work;job;stream;memcpy_[k]", "work;job;spawn" };
	builder_samples(game->builder, game->worker, "work;job;physics", game->start_ns, 2);
	if (!game->hitch)
		return;
	uint64_t start_ns = game->start_ns + MS(2);
	builder_begin(game->builder, game->worker, text_of("job %u", game->hitch), "level 7", start_ns);
	builder_samples(game->builder, game->worker, jobs[game->hitch], start_ns, 22 - game->hitch);
	builder_end(game->builder, game->worker, start_ns + MS(22 - game->hitch));
}

TEST(three_slow_jobs_are_three_findings)
{
	ARRAY(const struct other_thread) others = explain_ticks(three_slow_jobs)->other_threads;
	assert_int_equal(arrlen(others), 3);
	assert_other_thread(&others[0], "work;job;replan", ACTIVITY_CPU, 4);
	assert_other_thread(&others[1], "work;job;stream", ACTIVITY_CPU, 4);
	assert_other_thread(&others[2], "work;job;spawn", ACTIVITY_CPU, 4);
	assert_string_equal(others[1].span, "job 2");
	assert_string_equal(others[1].tag, "level 7");
	assert_int_equal(others[1].amount, MS(20));
}

TEST(a_single_instance_gets_a_tentative_finding)
{
	ARRAY(const struct other_thread) others =
		explain(play(three_slow_jobs), (struct selection){ .span = "tick", .pick = PICK_SLOWEST })
			->other_threads;
	assert_int_equal(arrlen(others), 1);
	assert_true(others[0].is_tentative);
}

TEST(other_threads_are_found_when_only_the_instances_thread_is_selected)
{
	assert_int_equal(arrlen(explain(play(three_slow_jobs), (struct selection){ .thread = "main" })->other_threads),
	                 3);
}

static void usual_job_takes_longer(struct game *game)
{
	unsigned length_ms = game->hitch ? 22 : 2;
	uint64_t end_ns = game->start_ns + MS(length_ms);
	builder_span(game->builder, game->worker, "physics", game->start_ns, end_ns);
	builder_samples(game->builder, game->worker, "work;physics", game->start_ns, length_ms);
	scene_lock_wait(game->builder, game->worker, "work;await_job", (struct window){ end_ns, end_ns + MS(2) },
	                game->main, "main;spin");
}

TEST(a_job_of_every_instance_is_found_when_it_takes_far_longer)
{
	ARRAY(const struct other_thread) others = explain_ticks(usual_job_takes_longer)->other_threads;
	assert_int_equal(arrlen(others), 1);
	assert_other_thread(&others[0], "work;physics", ACTIVITY_CPU, 12);
}

/* The other thread spins for the same lock as the main thread. */
static void holder_does_io(struct game *game)
{
	if (!game->hitch) {
		builder_samples(game->builder, game->other, "audio;mix", game->start_ns, TYPICAL_MS);
		return;
	}
	builder_wait(game->builder, game->worker, "work;flush", WAIT_IO, game->start_ns, game->start_ns + MS(21));
	builder_samples(game->builder, game->other, "audio;spin", game->start_ns, 21);
}

TEST(a_holder_that_waits_for_io_is_found_and_a_fellow_spinner_is_not)
{
	ARRAY(const struct other_thread) others = explain_ticks(holder_does_io)->other_threads;
	assert_int_equal(arrlen(others), 1);
	assert_other_thread(&others[0], "work;flush", ACTIVITY_IO, 12);
}

static void job_ends_in_spinners_function(struct game *game)
{
	builder_samples(game->builder, game->worker, game->hitch ? "work;rehash;spin" : "work;physics", game->start_ns,
	                game->hitch ? 21 : TYPICAL_MS);
}

TEST(work_that_only_shares_a_helper_function_with_the_spinner_is_found)
{
	ARRAY(const struct other_thread) others = explain_ticks(job_ends_in_spinners_function)->other_threads;
	assert_int_equal(arrlen(others), 1);
	assert_other_thread(&others[0], "work;rehash;spin", ACTIVITY_CPU, 12);
}

/* A thread that loses its CPU leaves no trace, unless waits are recorded. */
static void preempted_job(struct game *game)
{
	if (!game->hitch)
		return;
	builder_span(game->builder, game->worker, "ai", game->start_ns, game->start_ns + MS(22));
	builder_samples(game->builder, game->worker, "work;replan", game->start_ns, 3);
	builder_samples(game->builder, game->worker, "work;replan", game->start_ns + MS(19), 3);
}

TEST(a_gap_in_the_samples_of_one_span_does_not_split_its_work)
{
	ARRAY(const struct other_thread) others = explain_ticks(preempted_job)->other_threads;
	assert_int_equal(arrlen(others), 1);
	assert_other_thread(&others[0], "work;replan", ACTIVITY_CPU, 12);
}

/* The worker is idle only in slow ticks, and the other thread polls for most of every tick. */
static void idle_threads(struct game *game)
{
	uint64_t busy_until_ns = game->start_ns + MS(TYPICAL_MS);
	uint64_t end_ns = game->start_ns + MS(game->hitch ? SLOW_MS : TYPICAL_MS);
	builder_samples(game->builder, game->worker, "work;physics", game->start_ns, TYPICAL_MS);
	if (game->hitch)
		scene_lock_wait(game->builder, game->worker, "work;await_job", (struct window){ busy_until_ns, end_ns },
		                game->main, "main;spin");
	builder_samples(game->builder, game->other, "audio;mix", game->start_ns, 3);
	builder_wait(game->builder, game->other, "audio;poll_queue", WAIT_SLEEP, game->start_ns + MS(3), end_ns);
}

TEST(idle_threads_that_sleep_longer_are_no_finding)
{
	assert_null(explain_ticks(idle_threads)->other_threads);
}

TEST(background_threads_that_overlap_by_chance_are_no_finding)
{
	unsigned seed = 1;
	for (unsigned round = 0; round < 20; round++) {
		struct game game = play(NULL);
		builder_samples(game.builder, game.other, "audio;mix", 0, game.start_ns / MS(1));
		for (unsigned task = 0; task < 10; task++) {
			thread_id thread = builder_thread(game.builder, 10, 20 + task, "timer");
			unsigned length_ms = 3 + (unsigned)rand_r(&seed) % 40;
			uint64_t period_ns = MS(length_ms + 20 + rand_r(&seed) % 600);
			for (uint64_t at_ns = MS(rand_r(&seed) % 300); at_ns + MS(length_ms) < game.start_ns;
			     at_ns += period_ns) {
				builder_samples(game.builder, thread, text_of("timer;task%u", task), at_ns, length_ms);
				scene_event(game.builder, thread, EVENT_MARK, text_of("task%u", task), 0, at_ns);
			}
		}
		const struct coincidences *found = explain(game, (struct selection){ 0 });
		assert_null(found->other_threads);
		assert_null(found->marks);
	}
}

static void add_allocations(struct game *game, thread_id thread, const char *stack, unsigned per_ms, unsigned length_ms)
{
	for (unsigned i = 0; i < per_ms * length_ms; i++)
		builder_add(game->builder, (struct event){ .time_ns = game->start_ns + 1 + i * MS(1) / per_ms,
		                                           .kind = EVENT_ALLOCATE,
		                                           .thread = thread,
		                                           .stack = builder_stack(game->builder, stack),
		                                           .weight = 1 << 16 });
}

/* The worker always allocates a little in the function of its storms. The other thread allocates steadily. */
static void allocation_storms(struct game *game)
{
	unsigned length_ms = game->hitch ? SLOW_MS : TYPICAL_MS;
	add_allocations(game, game->worker, "work;spawn", game->hitch == 1 ? 20 : 1, length_ms);
	add_allocations(game, game->other, "audio;mix", 5, length_ms);
}

TEST(an_allocation_storm_on_another_thread_explains_the_alloc_profile)
{
	ARRAY(const struct other_thread) others =
		explain(play(allocation_storms), (struct selection){ .profile = "alloc" })->other_threads;
	assert_int_equal(arrlen(others), 1);
	assert_other_thread(&others[0], "work;spawn", ACTIVITY_CPU, 4);
	assert_int_equal(explanation->verdict, VERDICT_UNEXPLAINED);
	assert_contains(explanation->notices.lines[0], "but other threads do");
}

static void set_counter(struct game *game, const char *name, double value)
{
	builder_add(game->builder, (struct event){ .time_ns = game->start_ns + 1,
	                                           .kind = EVENT_COUNTER,
	                                           .thread = game->worker,
	                                           .site = builder_site(game->builder, name),
	                                           .value = value });
}

static void counters(struct game *game)
{
	set_counter(game, "entities", game->hitch == 1 ? 100000 : 1000 + game->tick % 3);
	set_counter(game, "uptime", (double)game->start_ns);
	set_counter(game, "noise", game->tick * 7919 % 101);
	/* This is set one tick ahead of the slow ones, and keeps its value. */
	if (game->tick % 33 == 19 || game->tick % 33 == 21 || !game->tick)
		set_counter(game, "free buffers", game->tick % 33 == 19 ? 0 : 64);
}

TEST(counters_that_differ_are_found_and_those_that_grow_or_vary_are_not)
{
	ARRAY(const struct counter_difference) found = explain_ticks(counters)->counters;
	assert_int_equal(arrlen(found), 2);
	assert_string_equal(found[0].name, "free buffers");
	assert_true(found[0].hits == 12 && found[0].slow_value == 0 && found[0].typical_value == 64);
	assert_string_equal(found[1].name, "entities");
	assert_true(found[1].hits == 4 && found[1].slow_value == 100000 && found[1].typical_value == 1001);
}

static void marks(struct game *game)
{
	scene_event(game->builder, game->main, EVENT_MARK, "input", 0, game->start_ns + 1);
	if (game->hitch || game->tick % 10 == 0)
		scene_event(game->builder, game->main, EVENT_MARK, "cache miss", 0, game->start_ns + 2);
	if (game->hitch >= 2)
		scene_event(game->builder, game->worker, EVENT_MARK, "texture load", 0, game->start_ns + MS(10));
	for (uint64_t ms = 0; ms < (game->hitch ? SLOW_MS : TYPICAL_MS); ms++) {
		if ((game->start_ns / MS(1) + ms) % 7 == 0)
			scene_event(game->builder, game->other, EVENT_MARK, "heartbeat", 0, game->start_ns + MS(ms));
	}
}

TEST(marks_that_differ_are_found_and_periodic_ones_are_not)
{
	ARRAY(const struct mark_difference) found = explain_ticks(marks)->marks;
	assert_int_equal(arrlen(found), 2);
	assert_string_equal(found[0].name, "cache miss");
	assert_int_equal(found[0].hits, 12);
	assert_string_equal(found[1].name, "texture load");
	assert_string_equal(catalog_thread_name(catalog, found[1].thread), "worker");
	assert_true(found[1].hits == 8 && found[1].slow_count == 1 && found[1].typical_count == 0);
}

static void everything(struct game *game)
{
	three_slow_jobs(game);
	counters(game);
	marks(game);
}

TEST(text_and_json_give_each_finding)
{
	explain_ticks(everything);
	AUTO_FREE char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	coincidences_print_text(&(struct printer){ .out = out }, catalog, explanation);
	struct json *json = json_start(out, JSON_COMPACT);
	json_begin_object(json, NULL);
	coincidences_write_json(json, catalog, explanation);
	json_end_object(json);
	json_finish(json);
	fclose(out);

	assert_contains(text, "21.0 ms   4 of 12  on CPU in work > job > replan\n");
	assert_contains(text, "on thread worker (11), in span job 1 (such as level 7)\n");
	assert_contains(text, "4 of 12  entities was 100,000, and is typically 1,001\n");
	assert_contains(text, "\"texture load\" came once in each (thread worker), and in no typical instance\n");
	assert_contains(text, "\"other_threads\":[{\"pid\":10,\"tid\":11,\"thread\":\"worker\"");
	assert_contains(text, "\"span\":\"job 1\",\"tag\":\"level 7\",\"instances\":4,\"amount\":21000000");
	assert_contains(text, "\"name\":\"entities\",\"pid\":10,\"instances\":4,\"slow_value\":100000");
	assert_contains(text, "\"instances\":8,\"slow_per_instance\":1,\"typical_per_instance\":0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(three_slow_jobs_are_three_findings),
		cmocka_unit_test(a_single_instance_gets_a_tentative_finding),
		cmocka_unit_test(other_threads_are_found_when_only_the_instances_thread_is_selected),
		cmocka_unit_test(a_job_of_every_instance_is_found_when_it_takes_far_longer),
		cmocka_unit_test(a_holder_that_waits_for_io_is_found_and_a_fellow_spinner_is_not),
		cmocka_unit_test(work_that_only_shares_a_helper_function_with_the_spinner_is_found),
		cmocka_unit_test(a_gap_in_the_samples_of_one_span_does_not_split_its_work),
		cmocka_unit_test(idle_threads_that_sleep_longer_are_no_finding),
		cmocka_unit_test(background_threads_that_overlap_by_chance_are_no_finding),
		cmocka_unit_test(an_allocation_storm_on_another_thread_explains_the_alloc_profile),
		cmocka_unit_test(counters_that_differ_are_found_and_those_that_grow_or_vary_are_not),
		cmocka_unit_test(marks_that_differ_are_found_and_periodic_ones_are_not),
		cmocka_unit_test(text_and_json_give_each_finding),
	};
	return RUN_TESTS(tests);
}
