#include "analysis/call_tree.h"
#include "tests/support/scene.h"

struct sums {
	const struct catalog *catalog;
	const char *leaf;
	uint64_t total;
	uint64_t by_activity[ACTIVITY_END];
};

static void add_slice(void *context, const struct profile_slice *slice)
{
	struct sums *sums = context;
	const struct catalog *catalog = sums->catalog;
	frame_id leaf = catalog_location(catalog, catalog_stack(catalog, slice->stack)->location)->frame;
	if (sums->leaf && strcmp(catalog_frame_name(catalog, leaf), sums->leaf) != 0)
		return;
	sums->total += slice->weight;
	sums->by_activity[slice->activity] += slice->weight;
}

static struct sums sum_up(struct query *query, const char *leaf)
{
	struct sums sums = { .catalog = query_catalog(query), .leaf = leaf };
	assert_ok(query_run(query, &(struct visitor){ .context = &sums, .slice = add_slice }));
	return sums;
}

#define WEIGHT(builder, leaf, ...) sum_up(scene_query(builder, (struct selection){ __VA_ARGS__ }), leaf).total
#define assert_refused(builder, part, ...)                                                                             \
	assert_fails_with(                                                                                             \
		query_create(builder_open(builder), &(struct selection){ __VA_ARGS__ }, &(struct query *){ 0 }), part)

/*
 * Builds a recording of two processes. The worker's requests take 1 to 100 ms, all on the CPU, and the slowest is not
 * the last.
 */
static struct builder *build_requests(void)
{
	struct builder *builder = scene_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	builder_samples(builder, builder_thread(builder, 20, 20, "other"), "main;other", 0, 500);
	uint64_t time_ns = 0;
	for (uint64_t i = 1; i <= 100; i++) {
		uint64_t length_ms = i * 37 % 101;
		builder_span(builder, worker, "request", time_ns, time_ns + MS(length_ms));
		builder_samples(builder, worker, "main;handle", time_ns, length_ms);
		builder_samples(builder, worker, "main;poll", time_ns + MS(length_ms), 1);
		time_ns += MS(length_ms + 1);
	}
	return builder;
}

TEST(threads_processes_and_times_select_their_samples)
{
	struct builder *builder = build_requests();
	assert_int_equal(WEIGHT(builder, NULL, 0), MS(5650));
	assert_int_equal(WEIGHT(builder, NULL, .thread = "other"), MS(500));
	assert_int_equal(WEIGHT(builder, NULL, .thread = "11"), MS(5150));
	assert_int_equal(WEIGHT(builder, NULL, .thread = "w*"), MS(5150));
	assert_int_equal(WEIGHT(builder, NULL, .pid = 20, .from_ns = MS(100), .to_ns = MS(130)), MS(30));
}

TEST(a_span_and_a_pick_select_what_happened_inside_their_instances)
{
	static const uint64_t expected_ms[PICK_END] = {
		[PICK_ALL] = 5050,     [PICK_SLOWEST] = 100,           [PICK_FASTEST] = 1,
		[PICK_MEDIAN] = 50,    [PICK_LATEST] = 100 * 37 % 101, [PICK_P95] = 95 + 96 + 97 + 98 + 99 + 100,
		[PICK_P99] = 99 + 100,
	};
	struct builder *builder = build_requests();
	for (enum pick pick = 0; pick < PICK_END; pick++)
		assert_int_equal(WEIGHT(builder, NULL, .span = "request", .pick = pick), MS(expected_ms[pick]));
	/* The first request takes 37 ms, and --to clips the second after 62 of its 74 ms. */
	assert_int_equal(WEIGHT(builder, NULL, .span = "request", .pick = PICK_SLOWEST, .to_ns = MS(100)), MS(62));
	assert_int_equal(WEIGHT(builder, NULL, .span = "request", .pick = PICK_LATEST, .to_ns = MS(100)), MS(37));
}

TEST(what_the_recording_lacks_is_refused_with_what_to_do)
{
	struct builder *builder = build_requests();
	assert_refused(builder, "did you mean 'request'", .span = "reqest");
	assert_refused(builder, "it has 'request'", .span = "zzzzzz");
	assert_refused(builder, "did you mean 'worker'", .thread = "wroker");
	assert_refused(builder, "no thread 'worker'", .thread = "worker", .pid = 20);
	assert_refused(builder, "11 is a thread of process 10", .pid = 11);
	assert_refused(builder, "no process 99", .pid = 99);
	assert_refused(builder, "record with --off-cpu", .profile = "wall");
	assert_refused(builder, "record with --alloc", .profile = "live");
	assert_refused(builder, "recorded with -e", .profile = "page-faults");
	assert_refused(builder, "--span", .pick = PICK_SLOWEST);
	assert_refused(builder, "is not before --to", .from_ns = MS(2), .to_ns = MS(1));
	assert_refused(builder, "past the end", .from_ns = MS(60000));
	assert_refused(builder, "none both begins and ends", .span = "request", .pick = PICK_SLOWEST,
	               .thread = "other");
}

TEST(times_count_from_the_start_of_the_recording)
{
	struct builder *builder = scene_create();
	builder->session.start_ns = MS(7000);
	builder_samples(builder, builder_thread(builder, 1, 1, "main"), "f", MS(7000), 10);
	assert_int_equal(WEIGHT(builder, NULL, .from_ns = MS(2), .to_ns = MS(5)), MS(3));
}

TEST(a_wait_is_split_into_blocked_and_runnable_and_clipped)
{
	struct builder *builder = scene_create();
	struct event wait = { .time_ns = MS(100),
		              .kind = EVENT_WAIT,
		              .wait_kind = WAIT_LOCK,
		              .weight = MS(90),
		              .duration_ns = MS(90),
		              .runnable_ns = MS(10),
		              .thread = builder_thread(builder, 1, 1, "main") };
	builder_add(builder, wait);
	struct selection selection = { .profile = "off-cpu", .from_ns = MS(50), .to_ns = MS(93) };
	struct sums sums = sum_up(scene_query(builder, selection), NULL);
	assert_int_equal(sums.by_activity[ACTIVITY_LOCK], MS(40));
	assert_int_equal(sums.by_activity[ACTIVITY_RUNQUEUE], MS(3));
	assert_int_equal(WEIGHT(builder, NULL, .profile = "lock"), MS(80));
	assert_int_equal(WEIGHT(builder, NULL, .profile = "lock", .from_ns = MS(20), .to_ns = MS(21)), MS(1));
}

TEST(a_sampled_wait_keeps_its_weight)
{
	struct builder *builder = scene_create();
	builder_add(builder, (struct event){ .time_ns = MS(5),
	                                     .kind = EVENT_WAIT,
	                                     .wait_kind = WAIT_IO,
	                                     .weight = MS(1),
	                                     .duration_ns = MS(0.1),
	                                     .runnable_ns = MS(0.02),
	                                     .thread = builder_thread(builder, 1, 1, "main") });
	struct sums sums = sum_up(scene_query(builder, (struct selection){ .profile = "wall" }), NULL);
	assert_int_equal(sums.by_activity[ACTIVITY_IO], MS(0.8));
	assert_int_equal(sums.by_activity[ACTIVITY_RUNQUEUE], MS(0.2));
}

/* Uses a span of 30 ms that has a sleep of 10 ms, and the given number of samples in the remaining time. */
static struct query *query_sparse_span(size_t samples)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "main");
	builder_span(builder, thread, "request", MS(10), MS(40));
	builder_wait(builder, thread, "main;nap", WAIT_SLEEP, MS(11), MS(21));
	builder_samples(builder, thread, "main;work", MS(21), samples);
	return scene_query(builder, (struct selection){ .profile = "wall", .span = "request", .pick = PICK_SLOWEST });
}

TEST(wall_time_adds_up_to_the_span_and_exact_waits_stay_exact)
{
	struct query *stolen = query_sparse_span(10);
	assert_int_equal(sum_up(stolen, "nap").total, MS(10));
	assert_int_equal(sum_up(stolen, "work").total, MS(20));
	assert_contains(scene_notices(stolen), "scaled to the 20.0 ms");

	struct query *usual = query_sparse_span(19);
	assert_between((double)sum_up(usual, NULL).total, 29.999e6, 30.001e6);
	assert_string_equal(scene_notices(usual), "");
	assert_int_equal(sum_up(query_sparse_span(0), "[not sampled]").total, MS(20));
}

TEST(work_between_resume_and_suspend_belongs_to_the_async_span)
{
	struct builder *builder = scene_create();
	thread_id front = builder_thread(builder, 1, 1, "front"), pool = builder_thread(builder, 1, 2, "pool");
	scene_event(builder, front, EVENT_ASYNC_BEGIN, "request", 7, MS(10));
	builder_samples(builder, front, "accept", MS(10), 20);
	builder_samples(builder, pool, "unrelated", MS(10), 5);
	scene_event(builder, pool, EVENT_ASYNC_RESUME, NULL, 7, MS(15));
	builder_samples(builder, pool, "work", MS(15), 4);
	builder_wait(builder, pool, "read", WAIT_IO, MS(19), MS(25));
	scene_event(builder, pool, EVENT_ASYNC_SUSPEND, NULL, 7, MS(25));
	builder_samples(builder, pool, "unrelated", MS(25), 5);
	scene_event(builder, front, EVENT_ASYNC_END, NULL, 7, MS(30));

	assert_int_equal(WEIGHT(builder, NULL, .span = "request"), MS(4));
	assert_int_equal(WEIGHT(builder, NULL, .span = "request", .profile = "wall"), MS(20));
	assert_int_equal(WEIGHT(builder, IDLE_FRAME_NAME, .span = "request", .profile = "wall"), MS(10));
	assert_int_equal(WEIGHT(builder, NULL, .span = "request", .profile = "wall", .thread = "pool"), MS(10));
}

TEST(the_surroundings_of_several_frames_split_a_long_wait_into_pieces)
{
	struct builder *builder = scene_create();
	thread_id render = builder_thread(builder, 1, 1, "render");
	uint64_t time_ns = 0;
	for (int frame = 0; frame <= 100; frame++, time_ns += frame % 50 == 10 ? MS(40) : MS(10))
		scene_event(builder, render, EVENT_FRAME, "frame", 0, time_ns);
	builder_wait(builder, builder_thread(builder, 1, 2, "loader"), "nap", WAIT_SLEEP, 0, time_ns);

	struct query *query =
		scene_query(builder, (struct selection){ .profile = "off-cpu", .span = "frame", .pick = PICK_P99 });
	struct sums sums = { .catalog = query_catalog(query) };
	assert_ok(query_run(query, &(struct visitor){ &sums, .surroundings = true, .slice = add_slice }));
	assert_int_equal(sums.total, MS(80));
	assert_int_equal(sum_up(query, NULL).total, 0);
}

static void allocate_at(struct builder *builder, thread_id thread, const char *stack, uint64_t address, double time_ms)
{
	builder_add(builder, (struct event){ .time_ns = MS(time_ms),
	                                     .kind = EVENT_ALLOCATE,
	                                     .thread = thread,
	                                     .stack = builder_stack(builder, stack),
	                                     .id = address,
	                                     .weight = 100 });
}

TEST(live_is_what_was_allocated_in_the_selection_and_not_freed_by_its_end)
{
	struct builder *builder = scene_create();
	thread_id main_thread = builder_thread(builder, 1, 1, "main"), freer = builder_thread(builder, 1, 2, "freer");
	thread_id stranger = builder_thread(builder, 5, 5, "stranger");
	allocate_at(builder, main_thread, "leak", 0x10, 1);
	allocate_at(builder, main_thread, "brief", 0x20, 2);
	scene_event(builder, stranger, EVENT_FREE, NULL, 0x10, MS(3));
	scene_event(builder, freer, EVENT_FREE, NULL, 0x20, MS(5));
	allocate_at(builder, main_thread, "reuse", 0x20, 6);
	scene_event(builder, main_thread, EVENT_THREAD_EXIT, NULL, 0, MS(7));

	assert_int_equal(WEIGHT(builder, NULL, .profile = "alloc"), 300);
	assert_int_equal(WEIGHT(builder, NULL, .profile = "live"), 200);
	assert_int_equal(WEIGHT(builder, "brief", .profile = "live", .thread = "main"), 0);
	assert_int_equal(WEIGHT(builder, "brief", .profile = "live", .to_ns = MS(4)), 100);
	assert_int_equal(WEIGHT(builder, NULL, .profile = "live", .from_ns = MS(1.5)), 100);
}

/* From version 15, libc++ gives its functions an ABI tag. A name that collides gets its parameters. */
TEST(std_allocator_is_not_blamed_whatever_follows_the_names_of_its_functions)
{
	static const char *const names[] = {
		"std::__1::allocator<int>::allocate[abi:ne190107]",
		"std::__1::allocator_traits<std::__1::allocator<int> >::allocate[abi:ne190107]",
		"std::__1::__allocate_at_least[abi:ne190107]<std::__1::allocator<int> >",
		"std::allocator_traits<std::allocator<int> >::allocate(std::allocator<int>&, unsigned long)",
	};
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 1, 1, "main");
	struct catalog *catalog = builder->catalog;
	stack_id caller = builder_stack(builder, "main;grow");
	/* builder_stack() would take the angle brackets for inlined calls. */
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		struct location location = *catalog_location(catalog, catalog_stack(catalog, caller)->location);
		struct function function = { .name = catalog_add_string(catalog, names[i]), .module = location.module };
		location.address += 0x100000 + i;
		location.frame = catalog_add_frame(
			catalog, (struct frame){ .function = catalog_add_function(catalog, function) });
		stack_id stack = catalog_add_stack(catalog, caller, catalog_add_location(catalog, location));
		builder_add(builder, (struct event){ .time_ns = MS(1),
		                                     .kind = EVENT_ALLOCATE,
		                                     .thread = thread,
		                                     .stack = stack,
		                                     .weight = 100 });
	}
	assert_int_equal(WEIGHT(builder, "grow", .profile = "alloc"), 100 * COUNT_OF(names));
}

TEST(each_event_is_a_profile_and_cpu_counts_nominal_samples)
{
	struct builder *builder = scene_create();
	builder->session.sources[builder->session.source_count++] =
		(struct sample_source){ .name = "page-faults", .period = 10 };
	thread_id thread = builder_thread(builder, 1, 1, "main");
	builder_add(
		builder,
		(struct event){
			.time_ns = MS(3), .kind = EVENT_SAMPLE, .thread = thread, .weight = 9, .duration_ns = MS(3) });
	builder_add(
		builder,
		(struct event){ .time_ns = MS(4), .kind = EVENT_SAMPLE, .source = 1, .thread = thread, .weight = 10 });
	assert_int_equal(WEIGHT(builder, NULL, .profile = "page-faults"), 10);
	struct query *cpu = scene_query(builder, (struct selection){ 0 });
	assert_int_equal(profile_units(query_profile(cpu), sum_up(cpu, NULL).total), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_processes_and_times_select_their_samples),
		cmocka_unit_test(a_span_and_a_pick_select_what_happened_inside_their_instances),
		cmocka_unit_test(what_the_recording_lacks_is_refused_with_what_to_do),
		cmocka_unit_test(times_count_from_the_start_of_the_recording),
		cmocka_unit_test(a_wait_is_split_into_blocked_and_runnable_and_clipped),
		cmocka_unit_test(a_sampled_wait_keeps_its_weight),
		cmocka_unit_test(wall_time_adds_up_to_the_span_and_exact_waits_stay_exact),
		cmocka_unit_test(work_between_resume_and_suspend_belongs_to_the_async_span),
		cmocka_unit_test(the_surroundings_of_several_frames_split_a_long_wait_into_pieces),
		cmocka_unit_test(live_is_what_was_allocated_in_the_selection_and_not_freed_by_its_end),
		cmocka_unit_test(std_allocator_is_not_blamed_whatever_follows_the_names_of_its_functions),
		cmocka_unit_test(each_event_is_a_profile_and_cpu_counts_nominal_samples),
	};
	return RUN_TESTS(tests);
}
