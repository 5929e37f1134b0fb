#include "tests/support/scene.h"

/*
 * Builds a recording from a script, which has one word for each millisecond from 1 on. "a" begins the span a, ")" ends
 * the innermost span, and ")a" is an end that names the span a. "F" is a frame, "G" a gap, "X" the thread's exit, and
 * "." only lets time pass. A leading digit is an async id: "1a" and "1)" begin and end an async span, and "1+" and "1-"
 * resume and suspend it. A leading "'" puts the word's event on the second thread.
 */
static struct builder *build(const char *script)
{
	struct builder *builder = scene_create();
	thread_id threads[] = { builder_thread(builder, 1, 1, "first"), builder_thread(builder, 1, 2, "second") };
	AUTO_FREE char *copy = copy_string(script);
	uint64_t time_ns = 0;
	for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
		time_ns += MS(1);
		thread_id thread = threads[*word == '\''];
		word += *word == '\'';
		uint64_t id = *word >= '1' && *word <= '9' ? (uint64_t)(*word++ - '0') : 0;
		static const char signs[] = ")+-FGX.";
		static const enum event_kind kinds[] = { EVENT_SPAN_END, EVENT_ASYNC_RESUME, EVENT_ASYNC_SUSPEND,
			                                 EVENT_FRAME,    EVENT_SPAN_GAP,     EVENT_THREAD_EXIT,
			                                 EVENT_MARK };
		const char *sign = strchr(signs, *word);
		if (!sign)
			scene_event(builder, thread, id ? EVENT_ASYNC_BEGIN : EVENT_SPAN_BEGIN, word, id, time_ns);
		else if (*word == ')' && id)
			scene_event(builder, thread, EVENT_ASYNC_END, NULL, id, time_ns);
		else
			scene_event(builder, thread, kinds[sign - signs], word[1] ? word + 1 : NULL, id, time_ns);
	}
	return builder;
}

struct transcript {
	const struct catalog *catalog;
	const char *text;
};

/*
 * Appends "parent/name:START-END", then "?" if the span is unfinished, "<" if it is clipped, and "+" if it continues.
 */
static void write_end(void *context, struct span *span)
{
	struct transcript *transcript = context;
	const char *path = catalog_string(transcript->catalog, span->name);
	for (const struct span *outer = span->parent; outer; outer = outer->parent)
		path = text_of("%s/%s", catalog_string(transcript->catalog, outer->name), path);
	transcript->text = text_of("%s%s%s:%g-%g%s%s%s", transcript->text, *transcript->text ? " " : "", path,
	                           (double)span->start_ns / 1e6, (double)span->end_ns / 1e6,
	                           span->flags & SPAN_UNFINISHED ? "?" : "", span->flags & SPAN_CLIPPED ? "<" : "",
	                           span->flags & SPAN_CONTINUES ? "+" : "");
}

static const char *transcribe(struct query *query, bool surroundings)
{
	struct transcript transcript = { query_catalog(query), "" };
	struct visitor visitor = { &transcript, surroundings, .span_end = write_end, .async_end = write_end };
	assert_ok(query_run(query, &visitor));
	return transcript.text;
}

static const char *selected(const char *script, struct selection selection)
{
	return transcribe(scene_query(build(script), selection), true);
}

static const char *paired(const char *script)
{
	return selected(script, (struct selection){ 0 });
}

static const char *notices_of(const char *script)
{
	struct query *query = scene_query(build(script), (struct selection){ 0 });
	transcribe(query, false);
	return scene_notices(query);
}

TEST(spans_nest_on_their_own_threads)
{
	assert_string_equal(paired("a 'b c ) ') )"), "a/c:3-4 b:2-5 a:1-6");
	assert_string_equal(notices_of("a 'b c ) ') )"), "");
}

TEST(attaching_inside_a_span_drops_its_end_in_silence)
{
	assert_string_equal(paired(") ) a )"), "a:3-4");
	assert_string_equal(notices_of(") ) a )"), "");
}

TEST(an_extra_end_is_dropped_with_a_notice_that_names_the_span)
{
	assert_string_equal(paired("load ) ) b )"), "load:1-2 b:4-5");
	assert_contains(notices_of("load ) ) b )"), "'load'");
	assert_string_equal(paired("a b ) )b )a"), "a/b:2-3 a:1-5");
}

TEST(open_spans_are_closed_at_an_exit_and_at_the_end)
{
	assert_string_equal(paired("a 'b X . ."), "a:1-3? b:2-5?");
	assert_contains(notices_of("a 'b X . ."), "('a') still open at a thread's exit");
	assert_contains(notices_of("a 'b X . ."), "('b') still open when the recording ended");
}

TEST(a_gap_never_pairs_a_begin_before_it_with_an_end_after_it)
{
	assert_string_equal(paired("a b G ) c ) )"), "a/b:2-3? a:1-3? c:5-6");
	assert_string_equal(paired("'1a 'b G '1) ')"), "a:1-3? b:2-5");
}

TEST(a_scope_closes_what_was_jumped_over_inside_it)
{
	assert_string_equal(paired("outer inner )outer next )next"), "outer/inner:2-3? outer:1-3 next:4-5");
	assert_contains(notices_of("outer inner )outer"), "('inner') left without an end");
}

TEST(an_end_flagged_as_abandoned_leaves_its_span_unfinished)
{
	struct builder *builder = build("a");
	builder_add(
		builder,
		(struct event){ .time_ns = MS(2), .kind = EVENT_SPAN_END, .flags = EVENT_FLAG_ABANDONED, .thread = 1 });
	assert_string_equal(transcribe(scene_query(builder, (struct selection){ 0 }), false), "a:1-1?");
}

TEST(frames_follow_each_other_inside_and_around_spans)
{
	assert_string_equal(paired("F a ) F F"), "frame/a:2-3 frame:1-4 frame:4-5 frame:5-5?");
	assert_string_equal(paired("loop F F ) ."), "loop/frame:2-3 loop/frame:3-4+ loop:1-4 frame:4-5?");
	assert_string_equal(notices_of("F F F"), "");
}

TEST(a_span_that_crosses_a_frame_boundary_comes_in_pieces)
{
	assert_string_equal(paired("F swap F ) F"), "frame/swap:2-3+ frame:1-3 frame/swap:3-4 frame:3-5 frame:5-5?");
}

TEST(async_spans_overlap_cross_threads_and_nest_by_id)
{
	assert_string_equal(paired("1a 2b '1c 1) '1) '2) 1d 1)"), "a/c:3-4 a:1-5 b:2-6 d:7-8");
}

TEST(from_and_to_clip_spans)
{
	struct selection selection = { .from_ns = MS(2.5), .to_ns = MS(6.5) };
	assert_string_equal(selected("a b ) c ) . ) d )", selection), "a/b:2.5-3< a/c:4-5 a:2.5-6.5<");
	assert_string_equal(selected("1a . . . . . 1)", selection), "a:2.5-6.5<");
}

TEST(a_selected_span_hides_what_is_around_and_beside_it)
{
	assert_string_equal(selected("a b 'x c ) ') ) d ) )", (struct selection){ .span = "b" }), "b/c:4-5 b:2-7");
}

TEST(a_selected_async_span_shows_the_work_done_for_it)
{
	assert_string_equal(selected("1a 'idle '1+ 'work ') '1- 'other ') 1)", (struct selection){ .span = "a" }),
	                    "work:4-5 a:1-9");
}

TEST(a_picked_frame_is_shown_across_all_threads)
{
	const char *script = "F 'job F . ') 'next F F ')";
	struct selection slowest = { .span = "frame", .pick = PICK_SLOWEST };
	assert_string_equal(selected(script, slowest), "job:3-5< frame:3-7 next:6-7<");
	assert_string_equal(transcribe(scene_query(build(script), slowest), false), "frame:3-7");
}

static void count_end(void *context, struct span *span)
{
	uint64_t *counts = context;
	assert_true(span->depth < SPAN_DEPTH_LIMIT);
	counts[0] += span_is_measured(span);
	if (!span->depth && span_is_measured(span))
		counts[1] = span_length_ns(span);
}

TEST(a_leak_of_begins_spoils_neither_outer_nor_later_spans)
{
	struct builder *builder = build("outer");
	for (uint64_t i = 0; i < 20000; i++) {
		builder_begin(builder, 1, "leak", NULL, MS(2) + 3 * i);
		builder_span(builder, 1, "work", MS(2) + 3 * i + 1, MS(2) + 3 * i + 2);
	}
	scene_event(builder, 1, EVENT_SPAN_END, "outer", 0, MS(9));
	struct query *query = scene_query(builder, (struct selection){ 0 });
	uint64_t counts[2] = { 0 };
	assert_ok(query_run(query, &(struct visitor){ .context = counts, .span_end = count_end }));
	assert_int_equal(counts[0], 20001);
	assert_int_equal(counts[1], MS(8));
	assert_contains(scene_notices(query), "'leak') closed at the limit of 2048 nested spans");
}

TEST(recursion_up_to_and_past_the_depth_limit_keeps_the_outermost_span_right)
{
	static const uint64_t depths[] = { SPAN_DEPTH_LIMIT, SPAN_DEPTH_LIMIT + 1, 5 * SPAN_DEPTH_LIMIT };
	for (size_t i = 0; i < COUNT_OF(depths); i++) {
		struct builder *builder = build(".");
		for (uint64_t level = 0; level < depths[i]; level++)
			builder_span(builder, 1, "call", MS(2) + level, MS(4) - level);
		uint64_t counts[2] = { 0 };
		struct visitor visitor = { .context = counts, .span_end = count_end };
		assert_ok(query_run(scene_query(builder, (struct selection){ 0 }), &visitor));
		assert_int_equal(counts[0] == depths[i], depths[i] <= SPAN_DEPTH_LIMIT);
		assert_int_equal(counts[1], MS(2));
	}
}

TEST(async_ids_past_the_limit_are_dropped_with_a_notice)
{
	struct builder *builder = build(".");
	struct event begin = {
		.time_ns = MS(1), .kind = EVENT_ASYNC_BEGIN, .thread = 1, .site = builder_site(builder, "leak")
	};
	for (begin.id = 0; begin.id < SPAN_ASYNC_LIMIT + 2; begin.id++)
		builder_add(builder, begin);
	struct query *query = scene_query(builder, (struct selection){ 0 });
	assert_ok(query_run(query, &(struct visitor){ .context = (uint64_t[2]){ 0 }, .span_end = count_end }));
	assert_contains(scene_notices(query), "2 async spans (the first: 'leak') dropped");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spans_nest_on_their_own_threads),
		cmocka_unit_test(attaching_inside_a_span_drops_its_end_in_silence),
		cmocka_unit_test(an_extra_end_is_dropped_with_a_notice_that_names_the_span),
		cmocka_unit_test(open_spans_are_closed_at_an_exit_and_at_the_end),
		cmocka_unit_test(a_gap_never_pairs_a_begin_before_it_with_an_end_after_it),
		cmocka_unit_test(a_scope_closes_what_was_jumped_over_inside_it),
		cmocka_unit_test(an_end_flagged_as_abandoned_leaves_its_span_unfinished),
		cmocka_unit_test(frames_follow_each_other_inside_and_around_spans),
		cmocka_unit_test(a_span_that_crosses_a_frame_boundary_comes_in_pieces),
		cmocka_unit_test(async_spans_overlap_cross_threads_and_nest_by_id),
		cmocka_unit_test(from_and_to_clip_spans),
		cmocka_unit_test(a_selected_span_hides_what_is_around_and_beside_it),
		cmocka_unit_test(a_selected_async_span_shows_the_work_done_for_it),
		cmocka_unit_test(a_picked_frame_is_shown_across_all_threads),
		cmocka_unit_test(a_leak_of_begins_spoils_neither_outer_nor_later_spans),
		cmocka_unit_test(recursion_up_to_and_past_the_depth_limit_keeps_the_outermost_span_right),
		cmocka_unit_test(async_ids_past_the_limit_are_dropped_with_a_notice),
	};
	return RUN_TESTS(tests);
}
