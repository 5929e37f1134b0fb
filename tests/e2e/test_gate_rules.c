/* Tests that `diff --fail-above` sees a slowdown or says that it cannot, and that its outputs show the same changes. */
#include "tests/support/json.h"
#include "tests/support/process.h"
#include "tests/support/scene.h"

/* A run of one thread, which does the same work in each of its steps. */
struct run_plan {
	int steps;
	/* The milliseconds of each step on the CPU, and then asleep. */
	size_t work_ms;
	double sleep_ms;
	/* Each step is a span named "step". */
	bool has_spans;
	/* The recorder attached to a running process, or stopped before its command had exited. */
	bool is_attached;
	bool is_stopped_early;
};

static thread_id main_thread(struct builder *builder)
{
	return builder_thread(builder, 1, 1, "main");
}

static struct builder *build_run(struct run_plan plan)
{
	static uint64_t run_count;
	struct builder *builder = scene_create();
	builder->session.id = ++run_count;
	strcpy(builder->session.target, plan.is_attached ? "pid 1 (main)" : "./benchmark");
	thread_id thread = main_thread(builder);
	uint64_t time_ns = 0;
	for (int step = 0; step < plan.steps; step++) {
		uint64_t end_ns = time_ns + MS(plan.work_ms + plan.sleep_ms);
		if (plan.has_spans)
			builder_span(builder, thread, "step", time_ns, end_ns);
		builder_samples(builder, thread, "main;work", time_ns, plan.work_ms);
		if (plan.sleep_ms > 0)
			builder_wait(builder, thread, "main;nap", WAIT_SLEEP, time_ns + MS(plan.work_ms), end_ns);
		time_ns = end_ns;
	}
	if (!plan.is_stopped_early)
		scene_event(builder, thread, EVENT_THREAD_EXIT, NULL, 0, time_ns + 1);
	return builder;
}

#define RUN(...) build_run((struct run_plan){ .steps = __VA_ARGS__ })

static const char *save_both(struct builder *old, struct builder *new)
{
	return text_of("%s %s", builder_save(old, scratch_path("old.data")),
	               builder_save(new, scratch_path("new.data")));
}

/* The messages of a gate at 10%, after "passed: " or "failed: ". */
static const char *verdict(struct builder *old, struct builder *new, const char *options)
{
	struct outcome outcome = run("spperf diff %s --fail-above 10 --json %s", save_both(old, new), options);
	yajl_val result = json_parse(outcome.out);
	assert_int_equal(outcome.status,
	                 json_length_at(result, "regressions") || json_length_at(result, "cannot_judge"));
	return text_of("%s: %s", outcome.status ? "failed" : "passed", outcome.err);
}

TEST(twice_the_work_never_passes_and_the_same_work_passes_if_there_is_enough_of_it)
{
	static const size_t lengths_ms[] = { 1, 5, 20, 30, 40, 300 };
	for (size_t i = 0; i < COUNT_OF(lengths_ms); i++) {
		size_t work_ms = lengths_ms[i];
		assert_contains(verdict(RUN(1, .work_ms = work_ms), RUN(1, .work_ms = 2 * work_ms), ""),
		                work_ms < 40 ? "too little to rule out" : "total grew by 100%");
		assert_contains(verdict(RUN(1, .work_ms = work_ms), RUN(1, .work_ms = work_ms), ""),
		                work_ms < 30 ? "too little to rule out" : "passed: spperf: sampling noise could hide");
	}
	assert_string_equal(verdict(RUN(1, .work_ms = 5000), RUN(1, .work_ms = 5100), ""), "passed: ");
}

static struct builder *run_with_helper(size_t helper_ms)
{
	struct builder *builder = RUN(1, .work_ms = 1000);
	builder_samples(builder, builder_thread(builder, 1, 2, "helper"), "help", 0, helper_ms);
	return builder;
}

TEST(a_function_must_exceed_the_limit_by_more_than_noise)
{
	/* From 100 samples to 160, the growth is 3.7 standard deviations, and the part beyond 10% is 3.1. */
	assert_contains(verdict(run_with_helper(100), run_with_helper(160), ""), "passed");
	assert_contains(verdict(run_with_helper(100), run_with_helper(180), ""), "function help: self grew by 80%");
}

TEST(a_command_that_ended_at_once_is_no_speedup)
{
	assert_contains(verdict(RUN(1, .work_ms = 500), RUN(1, .work_ms = 2), ""), "new.data has only 2.00 ms");
	assert_contains(verdict(RUN(1, .work_ms = 500), RUN(1, .work_ms = 50), ""), "passed");
}

TEST(an_unknown_amount_of_work_needs_a_basis_from_the_user)
{
	struct run_plan attached = { 1, .work_ms = 300, .is_attached = true },
			stopped = { 1, .work_ms = 300, .is_stopped_early = true };
	assert_contains(verdict(build_run(attached), build_run(attached), ""), "cannot judge");
	assert_contains(verdict(build_run(stopped), build_run(stopped), ""), "cannot judge");
	assert_contains(verdict(RUN(1, .work_ms = 300), RUN(1, .work_ms = 600), "--to 250ms"), "cannot judge");
	assert_contains(verdict(build_run(attached), build_run(attached), "--per run"), "passed");
	assert_contains(verdict(build_run(attached), build_run(attached), "--per second"), "--per second cannot see");
	assert_contains(verdict(RUN(1, .work_ms = 300), RUN(1, .work_ms = 600), "--per share"),
	                "--per share cannot see");
	assert_contains(verdict(RUN(50, .work_ms = 6, .has_spans = true, .is_attached = true),
	                        RUN(100, .work_ms = 6, .has_spans = true, .is_attached = true), ""),
	                "passed");
}

TEST(twice_as_many_instances_in_a_whole_run_do_not_pass_by_default)
{
	struct run_plan old = { 50, .work_ms = 6, .has_spans = true }, new = { 100, .work_ms = 6, .has_spans = true };
	assert_contains(verdict(build_run(old), build_run(new), ""),
	                "cannot judge by --fail-above: the whole run grew by 100%");
	assert_contains(verdict(build_run(old), build_run(new), "--span step"), "passed");
}

TEST(one_long_wait_can_be_judged)
{
	struct run_plan old = { 1, .work_ms = 100, .sleep_ms = 500 }, new = { 1, .work_ms = 100, .sleep_ms = 1100 };
	assert_contains(verdict(build_run(old), build_run(new), "--profile wall"), "function nap: self grew by 120%");
	assert_contains(verdict(build_run(old), build_run(old), "--profile wall"), "passed");
	assert_contains(verdict(build_run(old), build_run(new), ""), "lasted 100% longer, but only CPU time is judged");
}

static struct builder *run_with_allocation(uint64_t size_bytes)
{
	struct builder *builder = RUN(1, .work_ms = 2);
	builder_add(builder,
	            (struct event){ MS(1), EVENT_ALLOCATE, .thread = main_thread(builder),
	                            .stack = builder_stack(builder, "main;load"), .weight = size_bytes, .id = 8 });
	return builder;
}

TEST(one_large_allocation_can_be_judged)
{
	assert_contains(verdict(run_with_allocation(64 << 20), run_with_allocation(80 << 20), "--profile alloc"),
	                "function load: self grew by 25%");
	assert_contains(verdict(run_with_allocation(64 << 20), run_with_allocation(64 << 20), "--profile alloc"),
	                "passed");
}

TEST(spans_decide_where_samples_cannot)
{
	struct run_plan old = { 20, .sleep_ms = 5, .has_spans = true }, new = { 20, .sleep_ms = 10, .has_spans = true };
	assert_contains(verdict(build_run(old), build_run(old), "--span step"), "passed");
	assert_contains(verdict(build_run(old), build_run(new), "--span step"), "span step: p50 grew by 100%");
	assert_contains(verdict(RUN(1, .work_ms = 200, .has_spans = true),
	                        RUN(1, .work_ms = 200, .sleep_ms = 200, .has_spans = true), "--span step"),
	                "too few instances");
}

TEST(a_span_that_hangs_or_disappears_is_said)
{
	struct run_plan plan = { 50, .work_ms = 6, .has_spans = true };
	struct builder *hung = build_run(plan);
	thread_id other = builder_thread(hung, 1, 2, "other");
	builder_begin(hung, other, "step", NULL, MS(10));
	assert_contains(verdict(build_run(plan), hung, "--span step"),
	                "cannot judge by --fail-above: span step: instances without an end");
	assert_contains(verdict(build_run(plan), RUN(50, .work_ms = 6), ""), "span step is not judged");
}

TEST(a_span_that_stays_open_in_both_recordings_is_no_new_hang)
{
	struct builder *runs[2];
	for (int i = 0; i < 2; i++) {
		runs[i] = RUN(50, .work_ms = 6, .has_spans = true);
		builder_begin(runs[i], builder_thread(runs[i], 1, 2, "idle"), "step", NULL, MS(i ? 10 : 250));
	}
	assert_lacks(verdict(runs[0], runs[1], "--span step"), "instances without an end");
}

static struct builder *run_with_loss(enum loss_kind kind, uint64_t count)
{
	struct builder *builder = RUN(50, .work_ms = 6, .has_spans = true);
	session_count_loss(&builder->session, kind, CAUSE_FULL_RING, count);
	return builder;
}

TEST(a_recording_that_lacks_part_of_the_work_cannot_be_judged)
{
	struct run_plan plan = { 50, .work_ms = 6, .has_spans = true };
	assert_contains(verdict(build_run(plan), run_with_loss(LOSS_SAMPLES, 300), ""),
	                "new.data lost 50% of its samples");
	assert_contains(verdict(build_run(plan), run_with_loss(LOSS_SPAN_EVENTS, 100), ""),
	                "lost 50% of its span events");
	assert_contains(verdict(build_run(plan), run_with_loss(LOSS_PROCESSES, 1), ""), "failed");
	assert_contains(verdict(build_run(plan), run_with_loss(LOSS_SAMPLES, 2), ""), "passed");
	assert_contains(verdict(build_run(plan), run_with_loss(LOSS_WAITS, 300), ""), "passed");

	struct builder *mismatched = build_run(plan);
	writer_add_notice(mismatched->writer, "CPU time is off: the samples add up to 1 s, but the kernel counted 2 s");
	assert_contains(verdict(build_run(plan), mismatched, ""), "do not add up to the kernel's count");
	assert_contains(verdict(build_run(plan), run_with_loss(LOSS_UNCOUNTED, 1), ""), "an unknown amount of data");

	struct builder *user_only = build_run(plan);
	user_only->session.features |= FEATURE_USER_ONLY;
	assert_contains(verdict(build_run(plan), user_only, ""), "old.data includes time in the kernel");

	const char *paths = save_both(build_run(plan), build_run(plan));
	struct outcome truncated =
		run("truncate -s -3 %s && spperf diff %s --fail-above 10", scratch_path("new.data"), paths);
	assert_int_equal(truncated.status, 1);
	assert_contains(truncated.err, "new.data is unfinished or damaged");
}

/* The colour of the picture's first box with this name. */
static const char *colour_of(const char *picture, const char *name)
{
	const char *title = text_of("<title>%s\n", name);
	assert_contains(picture, title);
	return text_of("%.6s", strstr(strstr(picture, title), "fill=\"#") + strlen("fill=\"#"));
}

TEST(text_json_and_picture_show_the_same_changes)
{
	struct builder *old = RUN(1, .work_ms = 1000), *new = RUN(1, .work_ms = 1000);
	thread_id old_worker = builder_thread(old, 1, 2, "worker"), new_worker = builder_thread(new, 1, 2, "worker");
	/* A new subtree in which no single function has enough self weight to stand out. */
	for (int i = 0; i < 100; i++)
		builder_samples(new, new_worker, text_of("main;validate;rule_%d", i), MS(3 * i), 3);
	/* Work that moved to another caller, a function that the compiler renamed, and a change within noise. */
	builder_samples(old, old_worker, "main;read;copy", MS(300), 100);
	builder_samples(new, new_worker, "main;write;copy", MS(300), 100);
	builder_samples(old, old_worker, "main;parse", MS(400), 100);
	builder_samples(new, new_worker, "main;parse.constprop.0", MS(400), 120);
	const char *paths = save_both(old, new);

	const char *text = run_ok("spperf diff %s", paths).out;
	const char *picture = run_ok("spperf diff %s -f svg", paths).out;
	yajl_val result = json_parse(run_ok("spperf diff %s --json", paths).out);
	static const char *const changed[][2] = { { "validate", "fa6464" },
		                                  { "read", "649bfa" },
		                                  { "write", "fa6464" } };
	assert_int_equal(json_length_at(result, "call_paths"), COUNT_OF(changed));
	for (size_t i = 0; i < COUNT_OF(changed); i++) {
		assert_contains(text, text_of("main > %s\n", changed[i][0]));
		assert_string_equal(json_text_at(result, text_of("call_paths.%zu.stack.1", i)), changed[i][0]);
		assert_string_equal(colour_of(picture, changed[i][0]), changed[i][1]);
	}
	assert_int_equal(json_integer_at(result, "call_paths.0.new"), 300);
	assert_string_equal(colour_of(picture, "parse"), "e6e6e6");
	assert_lacks(picture, "constprop");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(twice_the_work_never_passes_and_the_same_work_passes_if_there_is_enough_of_it),
		cmocka_unit_test(a_function_must_exceed_the_limit_by_more_than_noise),
		cmocka_unit_test(a_command_that_ended_at_once_is_no_speedup),
		cmocka_unit_test(an_unknown_amount_of_work_needs_a_basis_from_the_user),
		cmocka_unit_test(twice_as_many_instances_in_a_whole_run_do_not_pass_by_default),
		cmocka_unit_test(one_long_wait_can_be_judged),
		cmocka_unit_test(one_large_allocation_can_be_judged),
		cmocka_unit_test(spans_decide_where_samples_cannot),
		cmocka_unit_test(a_span_that_hangs_or_disappears_is_said),
		cmocka_unit_test(a_span_that_stays_open_in_both_recordings_is_no_new_hang),
		cmocka_unit_test(a_recording_that_lacks_part_of_the_work_cannot_be_judged),
		cmocka_unit_test(text_json_and_picture_show_the_same_changes),
	};
	return RUN_TESTS(tests);
}
