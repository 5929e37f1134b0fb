/* Seeded tests of which instances explain calls slow, and of what it calls sampling noise. */
#include <math.h>

#include "analysis/explain/explain.h"
#include "analysis/explain/slow_group.h"
#include "tests/support/scene.h"

static double uniform(unsigned *seed)
{
	return (rand_r(seed) + 0.5) / (RAND_MAX + 1.0);
}

static double normal(unsigned *seed)
{
	double radius = sqrt(-2 * log(uniform(seed)));
	return radius * cos(2 * M_PI * uniform(seed));
}

enum shape {
	SHAPE_EVEN,
	SHAPE_EXPONENTIAL,
	SHAPE_LOG_NORMAL,
	SHAPE_PARETO,
	SHAPE_TWO_PEAKS,
	SHAPE_END
};

/* A length in milliseconds, which is about 1 and never over 10. */
static double draw_ms(enum shape shape, unsigned *seed)
{
	switch (shape) {
	case SHAPE_EVEN:
		return 0.5 + uniform(seed);
	case SHAPE_EXPONENTIAL:
		return fmin(0.01 - log(uniform(seed)), 10);
	case SHAPE_LOG_NORMAL:
		return fmin(exp(0.6 * normal(seed)), 10);
	case SHAPE_PARETO:
		return fmin(0.7 * pow(uniform(seed), -0.5), 10);
	default:
		return (uniform(seed) < 0.1 ? 5 : 1) * (0.9 + 0.2 * uniform(seed));
	}
}

/* Draws `count` ordinary lengths, and `stall_count` from `stall_ms` to half as much again. */
static struct slow_groups groups_of(enum shape shape, int count, int stall_count, double stall_ms, unsigned *seed)
{
	struct distribution lengths = { 0 };
	size_t budget = DISTRIBUTION_BUDGET;
	for (int i = 0; i < count + stall_count; i++)
		distribution_add(&lengths, MS(i < count ? draw_ms(shape, seed) : stall_ms * (1 + uniform(seed) / 2)),
		                 &budget);
	AUTO_ARRAY(struct value_count) counts = distribution_value_counts(&lengths);
	struct slow_groups groups =
		slow_groups_find(counts, distribution_percentile(&lengths, 50), distribution_percentile(&lengths, 25));
	distribution_deinit(&lengths);
	return groups;
}

TEST(stalls_that_lie_far_apart_are_exactly_the_slow_group)
{
	for (unsigned round = 0, seed = 1; round < 400; round++) {
		int count = (int)(100 * pow(100, uniform(&seed))),
		    stall_count = 1 + rand_r(&seed) % (round % 3 ? 5 : 30);
		double stall_ms = 100 * pow(50, uniform(&seed));
		struct length_group slow = groups_of(round % SHAPE_END, count, stall_count, stall_ms, &seed).slow;
		if (slow.count != (uint64_t)stall_count)
			fail_msg("round %u: %d slow among %d with %d stalls", round, (int)slow.count, count,
			         stall_count);
	}
}

TEST(a_smooth_tail_or_a_second_peak_stays_whole)
{
	for (unsigned round = 0, seed = 1; round < 20; round++) {
		assert_int_equal(groups_of(SHAPE_EVEN, 5000, 0, 0, &seed).slow.count, 0);
		assert_int_equal(groups_of(SHAPE_EXPONENTIAL, 5000, 0, 0, &seed).slow.count, 50);
		assert_between(groups_of(SHAPE_TWO_PEAKS, 5000, 0, 0, &seed).slow.count, 400, 600);
	}
}

/* One thread that serves requests one after the other. */
struct server {
	struct builder *builder;
	thread_id thread;
	uint64_t now_ns;
	unsigned seed;
};

static struct server start_server(unsigned seed)
{
	struct builder *builder = scene_create();
	return (struct server){ builder, builder_thread(builder, 1, 1, "worker"), 0, seed };
}

static void begin_request(struct server *server)
{
	builder_begin(server->builder, server->thread, "request", NULL, server->now_ns += 1000);
}

static void end_request(struct server *server)
{
	builder_end(server->builder, server->thread, server->now_ns += 1000);
}

static void block(struct server *server, const char *stack, double duration_ms)
{
	builder_wait(server->builder, server->thread, stack, WAIT_IO, server->now_ns, server->now_ns + MS(duration_ms));
	server->now_ns += MS(duration_ms);
}

static void add_event(struct server *server, enum event_kind kind, const char *stack, uint64_t weight)
{
	builder_add(server->builder, (struct event){ .time_ns = server->now_ns,
	                                             .kind = (uint8_t)kind,
	                                             .source = kind == EVENT_SAMPLE,
	                                             .thread = server->thread,
	                                             .stack = builder_stack(server->builder, stack),
	                                             .weight = weight });
}

static const struct explanation *explain(struct server *server, struct selection selection)
{
	struct explanation *explanation = NULL;
	assert_ok(explain_query(scene_query(server->builder, selection), NULL, &explanation));
	return keep(explanation);
}

TEST(three_stalls_above_a_tail_are_explained_alone)
{
	struct server server = start_server(1);
	for (int i = 0; i < 2300; i++) {
		begin_request(&server);
		block(&server, "main;read", draw_ms(SHAPE_EXPONENTIAL, &server.seed));
		if (i % 1000 == 7)
			block(&server, "main;stall", 100);
		end_request(&server);
	}
	const struct explanation *explanation = explain(&server, (struct selection){ 0 });
	assert_int_equal(explanation->slow_count, 3);
	assert_between((double)explanation->causes->excess, 99e6, 105e6);
	assert_int_equal(explanation->causes->hits, 3);
}

TEST(every_cause_hits_an_instance)
{
	size_t cause_count = 0;
	for (unsigned seed = 0; seed < 150; seed++) {
		/* The causes differ in size and in how often they occur, and each adds a random amount. */
		struct server server = start_server(seed);
		double sizes_ms[5], chances[5];
		for (size_t i = 0; i < COUNT_OF(sizes_ms); i++) {
			sizes_ms[i] = pow(100, uniform(&server.seed));
			chances[i] = pow(0.01, uniform(&server.seed));
		}
		for (int request = 0; request < 200; request++) {
			begin_request(&server);
			block(&server, "main;read", 1);
			for (size_t i = 0; request % 5 == 0 && i < COUNT_OF(sizes_ms); i++) {
				if (uniform(&server.seed) < chances[i])
					block(&server, text_of("main;cause_%zu", i),
					      sizes_ms[i] * (0.5 + uniform(&server.seed)));
			}
			end_request(&server);
		}
		struct selection selection = { .span = "request", .pick = seed % 2 ? PICK_P95 : PICK_ALL };
		const struct explanation *explanation = explain(&server, selection);
		FOR_EACH(cause, explanation->causes)
			assert_between(cause->hits, 1, explanation->slow_count);
		cause_count += arrlenu(explanation->causes);
	}
	assert_true(cause_count > 150);
}

TEST(a_cause_beside_much_usual_work_of_its_kind_hits_every_slow_instance)
{
	struct server server = start_server(1);
	for (int i = 0; i < 200; i++) {
		begin_request(&server);
		block(&server, "main;read", 30);
		if (i % 20 == 0)
			block(&server, "main;retry", 20);
		end_request(&server);
	}
	assert_int_equal(explain(&server, (struct selection){ 0 })->causes->hits, 10);
}

TEST(a_cause_that_is_minor_in_each_instance_hits_those_where_it_is_largest)
{
	struct server server = start_server(1);
	for (int i = 0; i < 800; i++) {
		begin_request(&server);
		block(&server, "main;read", 1);
		/* 4% of each long instance and 12% of each shorter one, which is 5.3% of all. */
		if (i % 20 == 0) {
			block(&server, "main;log", i % 400 ? 1.2 : 40);
			block(&server, "main;stall", i % 400 ? 8.8 : 960);
		}
		end_request(&server);
	}
	const struct explanation *explanation =
		explain(&server, (struct selection){ .span = "request", .pick = PICK_P95 });
	assert_int_equal(arrlen(explanation->causes), 2);
	assert_int_equal(explanation->causes[1].hits, 2);
}

/* Records 100 requests that each have `noise_count` sampled events by chance. The slowest has one more event. */
static const struct explanation *explain_one_event(enum event_kind kind, uint64_t interval, int noise_count,
                                                   uint64_t weight, unsigned seed)
{
	struct server server = start_server(seed);
	struct session *session = &server.builder->session;
	session->allocation_interval_bytes = interval;
	session->sources[session->source_count++] =
		(struct sample_source){ .name = "major-faults", .period = interval };
	for (int i = 0; i < 100; i++) {
		begin_request(&server);
		block(&server, "main;read", i == 50 ? 30 : 1);
		for (int j = 0; j < 10 * noise_count; j++) {
			if (uniform(&server.seed) < 0.1)
				add_event(&server, kind, "main;parse", interval);
		}
		if (i == 50)
			add_event(&server, kind, "main;load_level", weight);
		end_request(&server);
	}
	return explain(&server, (struct selection){ .profile = kind == EVENT_ALLOCATE ? "alloc" : "major-faults" });
}

static void assert_only_cause(const struct explanation *explanation, uint64_t excess)
{
	assert_int_equal(arrlen(explanation->causes), 1);
	assert_string_equal(scene_join(explanation->causes->path.names), "main;load_level");
	assert_int_equal(explanation->causes->excess, excess);
	assert_int_equal(explanation->causes->samples, 0);
}

TEST(one_event_that_was_recorded_exactly_is_a_cause_and_one_sample_is_not)
{
	assert_only_cause(explain_one_event(EVENT_ALLOCATE, 32 << 10, 0, 64 << 20, 1), 64 << 20);
	assert_only_cause(explain_one_event(EVENT_ALLOCATE, 1, 0, 100, 1), 100);
	assert_only_cause(explain_one_event(EVENT_SAMPLE, 1, 0, 1, 1), 1);
	assert_null(explain_one_event(EVENT_ALLOCATE, 64 << 20, 0, 64 << 20, 1)->causes);
	assert_null(explain_one_event(EVENT_SAMPLE, 100, 0, 100, 1)->causes);

	/* A recording that does not store the interval. */
	assert_only_cause(explain_one_event(EVENT_ALLOCATE, 0, 0, 64 << 20, 1), 64 << 20);
}

TEST(the_noise_of_many_small_blocks_does_not_hide_a_large_one)
{
	/* The small blocks add up to 3.1 MiB, with a standard deviation of 0.3 MiB. */
	for (unsigned seed = 0; seed < 5; seed++) {
		const struct explanation *explanation =
			explain_one_event(EVENT_ALLOCATE, 32 << 10, 100, 256 << 10, seed);
		assert_only_cause(explanation, 256 << 10);
	}
}

TEST(blocks_that_vary_as_much_in_typical_instances_are_no_cause)
{
	for (unsigned seed = 0; seed < 20; seed++) {
		struct server server = start_server(seed);
		for (int i = 0; i < 200; i++) {
			begin_request(&server);
			block(&server, "main;read", i % 50 ? 1 : 30);
			add_event(&server, EVENT_ALLOCATE, "main;buffer",
			          (64 << 10) + (uint64_t)(uniform(&server.seed) * (1 << 20)));
			end_request(&server);
		}
		assert_null(explain(&server, (struct selection){ .profile = "alloc" })->causes);
	}
}

/* Samples CPU time at random periods from 0.5 to 1.5 ms, and weighs each sample by its period. */
static void compute(struct server *server, const char *stack, double duration_ms, uint64_t *period_ns,
                    uint64_t *left_ns)
{
	uint64_t end_ns = server->now_ns + MS(duration_ms);
	while (server->now_ns + *left_ns < end_ns) {
		server->now_ns += *left_ns;
		builder_add(server->builder, (struct event){ .time_ns = server->now_ns,
		                                             .kind = EVENT_SAMPLE,
		                                             .thread = server->thread,
		                                             .stack = builder_stack(server->builder, stack),
		                                             .weight = *period_ns,
		                                             .duration_ns = *period_ns });
		*left_ns = *period_ns = MS(0.5 + uniform(&server->seed));
	}
	*left_ns -= end_ns - server->now_ns;
	server->now_ns = end_ns;
}

TEST(samples_of_varying_weight_name_the_planted_cause_and_no_other)
{
	for (unsigned seed = 0; seed < 30; seed++) {
		struct server server = start_server(seed);
		uint64_t period_ns = MS(1), left_ns = MS(1);
		for (int i = 0; i < 300; i++) {
			begin_request(&server);
			compute(&server, "main;parse", 0.8, &period_ns, &left_ns);
			compute(&server, "main;render", 1.3, &period_ns, &left_ns);
			compute(&server, "main;rehash", i % 100 == 7 ? 10 : 0, &period_ns, &left_ns);
			end_request(&server);
		}
		const struct explanation *explanation = explain(&server, (struct selection){ 0 });
		assert_int_equal(arrlen(explanation->causes), 1);
		assert_string_equal(scene_join(explanation->causes->path.names), "main;rehash");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stalls_that_lie_far_apart_are_exactly_the_slow_group),
		cmocka_unit_test(a_smooth_tail_or_a_second_peak_stays_whole),
		cmocka_unit_test(three_stalls_above_a_tail_are_explained_alone),
		cmocka_unit_test(every_cause_hits_an_instance),
		cmocka_unit_test(a_cause_beside_much_usual_work_of_its_kind_hits_every_slow_instance),
		cmocka_unit_test(a_cause_that_is_minor_in_each_instance_hits_those_where_it_is_largest),
		cmocka_unit_test(one_event_that_was_recorded_exactly_is_a_cause_and_one_sample_is_not),
		cmocka_unit_test(blocks_that_vary_as_much_in_typical_instances_are_no_cause),
		cmocka_unit_test(the_noise_of_many_small_blocks_does_not_hide_a_large_one),
		cmocka_unit_test(samples_of_varying_weight_name_the_planted_cause_and_no_other),
	};
	return RUN_TESTS(tests);
}
