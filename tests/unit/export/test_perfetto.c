/* Tests what Perfetto would draw from the `chrome` export. */
#include "tests/support/exporting.h"
#include "tests/support/perfetto.h"
#include "tests/support/scene.h"

#include "export/stacks.h"

static struct imported_trace import_of(struct recording *recording, struct selection selection)
{
	return perfetto_import(json_parse(export_as(recording, "chrome", selection).bytes));
}

static const char *path_at(const struct imported_trace *trace, const char *category, int64_t tid, uint64_t time_ns)
{
	const struct imported_slice *slice = imported_slice_at(trace, category, tid, (int64_t)time_ns);
	return slice ? slice->path : "";
}

/* Compares an imported trace with what a query delivers. */
struct comparer {
	struct imported_trace trace;
	struct catalog *catalog;
	struct call_tree *tree;
	size_t sample_count;
	size_t span_count;
};

static const char *path_of_node(const struct comparer *comparer, uint32_t id)
{
	const struct call_node *node = call_tree_node(comparer->tree, id);
	const char *name = catalog_string(comparer->catalog, node->name);
	return node->parent ? text_of("%s;%s", path_of_node(comparer, node->parent), name) : name;
}

static const char *path_of_span(const struct comparer *comparer, const struct span *span)
{
	const char *name = catalog_string(comparer->catalog, span->name);
	return span->parent ? text_of("%s;%s", path_of_span(comparer, span->parent), name) : name;
}

static void compare_stack(void *context, const struct profile_slice *slice)
{
	struct comparer *comparer = context;
	uint32_t node = slice_node(comparer->tree, comparer->catalog, CALL_TREE_ROOT, slice);
	if (slice->duration_ns)
		assert_string_equal(path_at(&comparer->trace, "stack",
		                            catalog_thread(comparer->catalog, slice->thread)->tid,
		                            slice->start_ns + slice->duration_ns - 1),
		                    path_of_node(comparer, node));
}

static void compare_sample(void *context, const struct profile_slice *slice)
{
	struct comparer *comparer = context;
	assert_true(comparer->sample_count < arrlenu(comparer->trace.samples));
	const struct imported_sample *sample = &comparer->trace.samples[comparer->sample_count++];
	assert_string_equal(sample->path,
	                    path_of_node(comparer, call_tree_stack(comparer->tree, CALL_TREE_ROOT, slice->stack)));
	assert_int_equal(sample->tid, catalog_thread(comparer->catalog, slice->thread)->tid);
	assert_int_equal(sample->time_ns, slice->start_ns + slice->duration_ns);
}

/* Perfetto takes the parent of a slice of no length from its time alone, so only longer spans are compared. */
static void compare_span(void *context, struct span *span)
{
	struct comparer *comparer = context;
	if (span->start_ns == span->end_ns)
		return;
	comparer->span_count++;
	const char *path = path_of_span(comparer, span);
	int64_t tid = span->flags & SPAN_ASYNC ? 0 : catalog_thread(comparer->catalog, span->thread)->tid;
	FOR_EACH(slice, comparer->trace.slices) {
		if (slice->tid == tid && slice->start_ns == (int64_t)span->start_ns &&
		    slice->end_ns == (int64_t)span->end_ns && strcmp(slice->path, path) == 0)
			return;
	}
	fail_msg("the span %s from %g ms is not drawn so", path, (double)span->start_ns / 1e6);
}

TEST(every_stack_sample_and_span_of_any_recording_is_drawn_as_recorded)
{
	for (unsigned seed = 1; seed <= 60; seed++) {
		AUTO(builder_free) struct builder *builder = builder_create();
		add_random_events(builder, seed, 400);
		struct recording *recording = builder_open(builder);
		struct selection selection = { .from_ns = seed % 2 ? MS(20) : 0, .to_ns = seed % 3 ? 0 : MS(70) };
		AUTO(call_tree_free) struct call_tree *tree = call_tree_create(recording_catalog(recording));
		struct comparer comparer = { .trace = import_of(recording, selection),
			                     .catalog = recording_catalog(recording),
			                     .tree = tree };
		AUTO(query_free) struct query *query = NULL;
		assert_ok(query_create(recording, &selection, &query));
		assert_ok(query_run(query, &(struct visitor){ .context = &comparer,
		                                              .slice = compare_sample,
		                                              .time = compare_stack,
		                                              .span_end = compare_span,
		                                              .async_end = compare_span }));
		assert_int_equal(comparer.sample_count, arrlen(comparer.trace.samples));
		assert_true(comparer.sample_count > 10 && comparer.span_count > 10);
	}
}

static thread_id add_thread(struct builder *builder, uint64_t start_time, const char *name)
{
	return catalog_add_thread(builder->catalog,
	                          (struct thread){ 10, 10, start_time, catalog_add_string(builder->catalog, name), 0 });
}

TEST(the_programs_before_and_after_an_exec_share_a_track_and_a_name)
{
	struct builder *builder = scene_create();
	thread_id shell = add_thread(builder, 1, "sh"), program = add_thread(builder, 2, "true");
	builder_wait(builder, shell, "main;execve", WAIT_IO, MS(1), MS(2));
	builder_sample(builder, program, "main;work", MS(2.5));
	scene_event(builder, shell, EVENT_THREAD_EXIT, NULL, 0, MS(2.6));
	const char *text = export_as(builder_open(builder), "chrome", (struct selection){ 0 }).bytes;
	struct imported_trace trace = perfetto_import(json_parse(text));
	assert_string_equal(path_at(&trace, "stack", 10, MS(1.9)), "main;execve;[waiting: io]");
	assert_string_equal(path_at(&trace, "stack", 10, MS(2.1)), "main;work");
	assert_contains(text, "\"sh → true\"");
}

TEST(threads_that_have_the_same_ids_at_the_same_time_get_separate_tracks)
{
	struct builder *builder = scene_create();
	thread_id here = add_thread(builder, 1, "here"), there = add_thread(builder, 2, "there");
	builder_span(builder, here, "first", MS(1), MS(5));
	builder_span(builder, there, "second", MS(3), MS(7));
	struct imported_trace trace = import_of(builder_open(builder), (struct selection){ 0 });
	assert_string_equal(path_at(&trace, "span", 10, MS(4)), "first");
	assert_string_equal(trace.slices[1].path, "second");
}

TEST(each_process_has_its_own_profile)
{
	struct builder *builder = scene_create();
	for (uint32_t i = 1; i <= 4; i++)
		builder_sample(builder, builder_thread(builder, 10 + i % 2, 10 + i % 2, "t"), "main;work", MS(i));
	struct imported_trace trace = import_of(builder_open(builder), (struct selection){ 0 });
	assert_int_equal(arrlen(trace.samples), 4);
	assert_int_equal(trace.samples[3].time_ns, MS(4));
}

TEST(samples_of_unequal_weight_are_not_offered_for_counting)
{
	struct builder *builder = scene_create();
	add_every_profile(builder);
	struct exported exported = export_as(builder_open(builder), "chrome", (struct selection){ .profile = "alloc" });
	assert_int_equal(arrlen(perfetto_import(json_parse(exported.bytes)).samples), 0);
	assert_contains(exported.notices, "Perfetto cannot weight samples");
}

TEST(what_is_too_deep_is_shortened_with_a_notice)
{
	struct builder *builder = scene_create();
	thread_id thread = builder_thread(builder, 10, 10, "t");
	const char *stack = "main";
	for (uint64_t i = 0; i < 600; i++) {
		stack = text_of("%s;f", stack);
		builder_begin(builder, thread, "level", NULL, i);
		scene_event(builder, thread, EVENT_ASYNC_BEGIN, "level", 1, i);
	}
	scene_event(builder, thread, EVENT_MARK, "mark", 0, MS(1));
	builder_sample(builder, thread, text_of("%s;leaf", stack), MS(2));
	struct recording *recording = builder_open(builder);

	struct exported exported = export_as(recording, "chrome", (struct selection){ 0 });
	struct imported_trace trace = perfetto_import(json_parse(exported.bytes));
	assert_contains(path_at(&trace, "stack", 10, MS(1.5)), ";f;[deeper calls];leaf");
	assert_int_equal(imported_slice_at(&trace, "stack", 10, MS(1.5))->depth, 511);
	assert_string_equal(trace.samples[0].path, text_of("%s;leaf", stack));
	assert_contains(exported.notices, "in 1 stack,");
	assert_contains(exported.notices, text_of("left out %d spans", 2 * (600 - 511)));
	assert_lacks(export_in_full(recording, "chrome").bytes, "[deeper calls]");
}

static void add_wakeup(struct builder *builder, thread_id thread, struct event wait)
{
	wait.kind = EVENT_WAIT;
	wait.thread = thread;
	wait.stack = builder_stack(builder, "main;wait");
	wait.weight = wait.duration_ns = MS(4);
	builder_add(builder, wait);
}

/* The thread 11 has six waits of 4 ms, of which a recorded thread is known to have ended three. */
static struct recording *recording_of_wakeups(void)
{
	struct builder *builder = scene_create();
	thread_id reader = builder_thread(builder, 10, 11, "reader"),
		  holder = builder_thread(builder, 10, 12, "holder");
	thread_id writer = builder_thread(builder, 20, 20, "writer"), outsider = builder_thread(builder, 0, 0, "cron");
	uint8_t exact = EVENT_FLAG_EXACT_PEER;
	add_wakeup(builder, reader,
	           (struct event){ MS(10), .wait_kind = WAIT_LOCK, .peer = holder, .runnable_ns = MS(1) });
	builder_span(builder, reader, "request", MS(15), MS(25));
	add_wakeup(
		builder, reader,
		(struct event){ MS(20), .wait_kind = WAIT_IO, .flags = exact, .peer = writer, .runnable_ns = MS(2) });
	add_wakeup(builder, reader, (struct event){ MS(30), .wait_kind = WAIT_OTHER, .flags = exact, .peer = holder });
	add_wakeup(builder, reader, (struct event){ MS(40), .wait_kind = WAIT_IO, .peer = writer });
	add_wakeup(builder, reader, (struct event){ MS(50), .wait_kind = WAIT_LOCK, .flags = exact, .peer = outsider });
	add_wakeup(builder, reader, (struct event){ MS(60), .wait_kind = WAIT_LOCK });
	return builder_open(builder);
}

static const char *arrows_of(struct selection selection)
{
	struct imported_trace trace = import_of(recording_of_wakeups(), selection);
	const char *text = "";
	FOR_EACH(flow, trace.flows) {
		const struct imported_slice *from = &trace.slices[flow->from], *to = &trace.slices[flow->to];
		text = text_of("%s%d@%g>%d@%g ", text, (int)from->tid, (double)from->start_ns / NS_PER_MS, (int)to->tid,
		               (double)to->start_ns / NS_PER_MS);
	}
	return text;
}

TEST(an_arrow_leads_from_each_known_waker_to_where_the_woken_thread_runs_again)
{
	assert_string_equal(arrows_of((struct selection){ 0 }), "12@9>11@10 20@18>11@20 12@30>11@30 ");
	struct imported_trace trace = import_of(recording_of_wakeups(), (struct selection){ 0 });
	assert_string_equal(trace.slices[trace.flows[1].from].path, "wakes reader");
	assert_string_equal(trace.slices[trace.flows[1].to].path, "request;woken by writer");
}

TEST(an_arrow_needs_both_of_its_ends_in_the_selection)
{
	assert_string_equal(arrows_of((struct selection){ .pid = 10 }), "12@9>11@10 12@30>11@30 ");
	assert_string_equal(arrows_of((struct selection){ .thread = "reader" }), "");
	assert_string_equal(arrows_of((struct selection){ .pid = 20 }), "");
	assert_string_equal(arrows_of((struct selection){ .from_ns = MS(9.5), .to_ns = MS(29) }), "20@18>11@20 ");
	assert_string_equal(arrows_of((struct selection){ .to_ns = MS(19) }), "12@9>11@10 ");
	assert_string_equal(arrows_of((struct selection){ .span = "request" }), "20@18>11@20 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_stack_sample_and_span_of_any_recording_is_drawn_as_recorded),
		cmocka_unit_test(the_programs_before_and_after_an_exec_share_a_track_and_a_name),
		cmocka_unit_test(threads_that_have_the_same_ids_at_the_same_time_get_separate_tracks),
		cmocka_unit_test(each_process_has_its_own_profile),
		cmocka_unit_test(samples_of_unequal_weight_are_not_offered_for_counting),
		cmocka_unit_test(what_is_too_deep_is_shortened_with_a_notice),
		cmocka_unit_test(an_arrow_leads_from_each_known_waker_to_where_the_woken_thread_runs_again),
		cmocka_unit_test(an_arrow_needs_both_of_its_ends_in_the_selection),
	};
	return RUN_TESTS(tests);
}
