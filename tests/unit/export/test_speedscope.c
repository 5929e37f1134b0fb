#include <stdio.h>

#include "tests/support/exporting.h"

#define EVERYTHING ((struct selection){ 0 })

static yajl_val export_file(struct builder *builder, struct selection selection)
{
	return parse_speedscope(export_as(builder_open(builder), "speedscope", selection).bytes);
}

static yajl_val profile_named(yajl_val file, const char *name)
{
	yajl_val profile = json_find(file, "profiles", "name", name);
	if (!profile)
		fail_msg("there is no profile \"%s\"", name);
	return profile;
}

static const char *frame_name(yajl_val file, yajl_val index)
{
	return json_text_at(json_item(json_at(file, "shared.frames"), (size_t)json_integer_at(index, "")), "name");
}

/*
 * Summarizes a profile as text, with times in milliseconds. A sampled profile gives "STACK=WEIGHT" for each sample, as
 * in "a;b=2 =1". An evented profile gives "TIME+FRAME" for an opening and "TIME-FRAME" for a closing event.
 */
static const char *outline(yajl_val file, const char *name)
{
	yajl_val profile = profile_named(file, name);
	double scale = strcmp(json_text_at(profile, "unit"), "nanoseconds") == 0 ? 1e6 : 1;
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	if (json_lookup(profile, "events")) {
		JSON_FOR_EACH(event, profile, "events")
			fprintf(out, " %g%c%s", json_number_at(event, "at") / scale,
			        *json_text_at(event, "type") == 'O' ? '+' : '-',
			        frame_name(file, json_at(event, "frame")));
	} else {
		JSON_FOR_EACH(stack, profile, "samples") {
			fputc(' ', out);
			JSON_FOR_EACH(frame, stack, "")
				fprintf(out, "%s%s", frame_index ? ";" : "", frame_name(file, frame));
			fprintf(out, "=%g",
			        json_number_at(json_item(json_at(profile, "weights"), stack_index), "") / scale);
		}
	}
	fclose(out);
	return (char *)keep(text) + (length > 0);
}

static double weight_of_leaf(yajl_val file, const char *profile_name, const char *leaf)
{
	yajl_val profile = profile_named(file, profile_name);
	double weight = 0;
	JSON_FOR_EACH(stack, profile, "samples") {
		size_t depth = json_length_at(stack, "");
		if (depth && strcmp(frame_name(file, json_item(stack, depth - 1)), leaf) == 0)
			weight += json_number_at(json_item(json_at(profile, "weights"), stack_index), "");
	}
	return weight;
}

TEST(holds_four_kinds_of_profile_on_one_axis)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder->session.start_ns = MS(1000);
	builder->session.end_ns = MS(1020);
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	builder_sample(builder, worker, "main;parse>scan", MS(1011));
	builder_sample(builder, worker, "main;parse>scan", MS(1012));
	builder_sample(builder, worker, "main;send", MS(1016));
	builder_span(builder, worker, "request", MS(1010), MS(1016));
	builder_sample(builder, builder_thread(builder, 10, 12, "other"), "main;send", MS(1001));

	yajl_val file = export_file(builder, EVERYTHING);
	assert_int_equal(json_length_at(file, "profiles"), 5);
	assert_string_equal(outline(file, "all threads"), "main;parse;scan=2 main;send=2");
	assert_string_equal(outline(file, "worker (11) cpu"),
	                    "=10 main;parse;scan=1 main;parse;scan=1 =3 main;send=1 =4");
	assert_string_equal(outline(file, "other (12) cpu"), "main;send=1 =19");
	assert_string_equal(outline(file, "worker (11) spans"), "10+request 16-request");
	assert_string_equal(outline(file, "worker (11) timeline"),
	                    "10+request 10+main 10+parse 10+scan 12-scan 12-parse 12-main "
	                    "15+main 15+send 16-send 16-main 16-request");
	assert_int_equal(json_integer_at(profile_named(file, "worker (11) spans"), "endValue"), MS(20));
}

TEST(a_sample_is_drawn_only_inside_the_span_that_it_fell_in)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	builder_sample(builder, worker, "before", MS(1));
	builder_span(builder, worker, "short", MS(1.8), MS(2.1));
	builder_sample(builder, worker, "inside", MS(2));
	builder_sample(builder, worker, "after", MS(3));
	assert_string_equal(outline(export_file(builder, EVERYTHING), "worker (11) timeline"),
	                    "0+before 1.8-before 1.8+short 1.8+inside 2.1-inside 2.1-short 2.1+after 3-after");
}

TEST(the_timers_jitter_makes_no_gaps)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	builder_sample(builder, worker, "f", MS(1));
	builder_sample(builder, worker, "f", MS(2.1));
	builder_sample(builder, worker, "f", MS(3));
	builder_span(builder, worker, "s", 0, MS(3));
	yajl_val file = export_file(builder, EVERYTHING);
	assert_string_equal(outline(file, "worker (11) cpu"), "f=1 f=1 f=1");
	assert_string_equal(outline(file, "worker (11) timeline"), "0+s 0+f 3-f 3-s");
}

TEST(waits_are_drawn_in_the_timeline_whatever_the_profile)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	builder_span(builder, worker, "s", 0, MS(10));
	builder_sample(builder, worker, "main", MS(1));
	builder_wait(builder, worker, "main;lock", WAIT_LOCK, MS(1), MS(9));
	struct recording *recording = builder_open(builder);
	yajl_val file = parse_speedscope(export_as(recording, "speedscope", EVERYTHING).bytes);
	assert_string_equal(outline(file, "all threads"), "main=1");
	assert_string_equal(outline(file, "worker (11) timeline"),
	                    "0+s 0+main 1+lock 1+[waiting: lock] 9-[waiting: lock] 9-lock 9-main 10-s");
	file = parse_speedscope(export_as(recording, "speedscope", (struct selection){ .profile = "off-cpu" }).bytes);
	assert_string_equal(outline(file, "worker (11) off-cpu"), "=1 main;lock=8 =1");
}

TEST(memory_is_in_bytes_and_has_no_gaps)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder_add(builder, (struct event){ MS(5), EVENT_ALLOCATE, .thread = builder_thread(builder, 10, 11, "worker"),
	                                     .stack = builder_stack(builder, "main;grow"), .weight = 4096, .id = 16 });
	yajl_val file = export_file(builder, (struct selection){ .profile = "alloc" });
	assert_string_equal(json_text_at(file, "profiles.0.unit"), "bytes");
	assert_string_equal(outline(file, "worker (11) alloc"), "main;grow=4096");
}

TEST(an_unfinished_span_is_marked)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder->session.end_ns = MS(5);
	builder_begin(builder, builder_thread(builder, 10, 11, "worker"), "load", NULL, MS(1));
	assert_string_equal(outline(export_file(builder, EVERYTHING), "worker (11) spans"),
	                    "1+load (unfinished) 5-load (unfinished)");
}

static void add_async(struct builder *builder, const char *name, uint64_t id, double start_ms, double end_ms)
{
	builder_add(builder,
	            (struct event){ MS(start_ms), EVENT_ASYNC_BEGIN, .id = id, .site = builder_site(builder, name),
	                            .thread = builder_thread(builder, 10, 11, "acceptor") });
	builder_add(builder, (struct event){ MS(end_ms), EVENT_ASYNC_END, .id = id,
	                                     .thread = builder_thread(builder, 10, 12, "worker") });
}

TEST(async_spans_take_as_few_lanes_as_needed)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_async(builder, "request", 1, 0, 4);
	add_async(builder, "query", 1, 1, 2);
	add_async(builder, "request", 2, 3, 9);
	add_async(builder, "request", 3, 4, 6);
	add_async(builder, "upload", 4, 5, 7);
	yajl_val file = export_file(builder, EVERYTHING);
	assert_int_equal(json_length_at(file, "profiles"), 4);
	assert_string_equal(outline(file, "request (async 1)"),
	                    "0+request 1+query 2-query 4-request 4+request 6-request");
	assert_string_equal(outline(file, "request (async 2)"), "3+request 9-request");
	assert_string_equal(outline(file, "upload (async 1)"), "5+upload 7-upload");
}

TEST(lanes_past_the_limit_are_counted)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	for (uint64_t id = 1; id <= 300; id++)
		add_async(builder, "request", id, 1, 2);
	struct recording *recording = builder_open(builder);
	struct exported reduced = export_as(recording, "speedscope", EVERYTHING);
	assert_int_equal(json_length_at(parse_speedscope(reduced.bytes), "profiles"), 1 + 256);
	assert_contains(reduced.notices, "left out 44 async spans");
	assert_int_equal(json_length_at(parse_speedscope(export_in_full(recording, "speedscope").bytes), "profiles"),
	                 301);
}

TEST(the_slowest_frame_is_shown_across_all_threads)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id game = builder_thread(builder, 10, 10, "game");
	thread_id loader = builder_thread(builder, 10, 11, "loader");
	static const int borders_ms[] = { 0, 16, 32, 82, 98 };
	for (size_t i = 0; i < COUNT_OF(borders_ms); i++)
		builder_add(builder, (struct event){ MS(borders_ms[i]), EVENT_FRAME, .thread = game,
		                                     .site = builder_site(builder, "frame") });
	builder_span(builder, loader, "early", MS(1), MS(2));
	builder_span(builder, loader, "decode", MS(40), MS(90));
	builder_samples(builder, loader, "inflate", MS(40), 50);
	yajl_val file = export_file(builder, (struct selection){ .span = "frame", .pick = PICK_SLOWEST });
	assert_string_equal(outline(file, "game (10) spans"), "0+frame 50-frame");
	assert_string_equal(outline(file, "loader (11) spans"), "8+decode 50-decode");
	assert_string_equal(outline(file, "all threads"), "inflate=42");
}

TEST(too_many_samples_are_thinned_and_keep_their_shares)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	/* Every fourth sample is cold. A reduction that simply kept every Nth sample would get the shares wrong. */
	stack_id stacks[] = { builder_stack(builder, "hot"), builder_stack(builder, "cold") };
	for (int i = 0; i < 120000; i++)
		builder_add(builder,
		            (struct event){ MS(i + 1), EVENT_SAMPLE, .thread = worker, .stack = stacks[i % 4 == 0],
		                            .weight = MS(1), .duration_ns = MS(1) });
	struct exported exported = export_as(builder_open(builder), "speedscope", EVERYTHING);
	assert_contains(exported.notices, "too many samples");
	assert_contains(exported.notices, "--full");
	yajl_val file = parse_speedscope(exported.bytes);
	assert_string_equal(outline(file, "all threads"), "hot=90000 cold=30000");
	assert_between(json_length_at(profile_named(file, "worker (11) cpu"), "samples"), 10000, 60000);
	assert_int_equal(json_integer_at(profile_named(file, "worker (11) cpu"), "endValue"), MS(120000));
	assert_between(weight_of_leaf(file, "worker (11) cpu", "cold") / 120e9, 0.24, 0.26);
}

TEST(too_many_spans_are_merged_and_the_long_ones_stay_exact)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id worker = builder_thread(builder, 10, 11, "worker");
	for (uint64_t i = 0; i < 400000; i++)
		builder_span(builder, worker, "tick", 1000 * i + (i < 100000 ? 0 : MS(20)),
		             1000 * i + (i < 100000 ? 0 : MS(20)) + 900);
	builder_span(builder, worker, "stall", MS(105), MS(111));
	struct exported exported = export_as(builder_open(builder), "speedscope", EVERYTHING);
	assert_contains(exported.notices, "too many spans");
	assert_string_equal(
		outline(parse_speedscope(exported.bytes), "worker (11) spans"),
		"0+tick (merged) 99.9999-tick (merged) 105+stall 111-stall 120+tick (merged) 420-tick (merged)");
}

TEST(of_many_threads_the_busiest_get_profiles)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	for (uint32_t tid = 1; tid <= 2000; tid++)
		builder_samples(builder, builder_thread(builder, 1, tid, "pool"), "work", 0, tid == 1999 ? 2 : 1);
	struct exported exported = export_as(builder_open(builder), "speedscope", EVERYTHING);
	assert_contains(exported.notices, "1,744 more");
	yajl_val file = parse_speedscope(exported.bytes);
	assert_string_equal(outline(file, "all threads"), "work=2001");
	assert_string_equal(outline(file, "pool (1999) cpu"), "work=1 work=1");
}

TEST(hostile_names_are_escaped)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	add_hostile_names(builder);
	yajl_val file = export_file(builder, EVERYTHING);
	assert_string_equal(json_text_at(file, "name"), HOSTILE_TEXT);
	assert_string_equal(outline(file, HOSTILE_TEXT " (10) spans"), "1+" HOSTILE_TEXT " 7-" HOSTILE_TEXT);
	assert_string_equal(outline(file, "all threads"), HOSTILE_TEXT "=1");
}

TEST(an_empty_recording_is_a_valid_file)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	struct exported exported = export_as(builder_open(builder), "speedscope", EVERYTHING);
	assert_string_equal(outline(parse_speedscope(exported.bytes), "all threads"), "");
	assert_contains(exported.notices, "is empty");
}

TEST(any_sequence_of_markers_ties_and_losses_is_accepted)
{
	const struct selection selections[] = {
		{ 0 },
		{ .profile = "wall", .from_ns = MS(5), .to_ns = MS(30) },
		{ .span = "a" },
		{ .span = "a", .profile = "wall" },
		{ .span = "b", .pick = PICK_SLOWEST },
		{ .span = "frame", .pick = PICK_P95 },
	};
	for (unsigned seed = 1; seed <= 60; seed++) {
		AUTO(builder_free) struct builder *builder = builder_create();
		add_random_events(builder, seed, 400);
		struct recording *recording = builder_open(builder);
		for (size_t i = 0; i < COUNT_OF(selections); i++)
			parse_speedscope(export_as(recording, "speedscope", selections[i]).bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holds_four_kinds_of_profile_on_one_axis),
		cmocka_unit_test(a_sample_is_drawn_only_inside_the_span_that_it_fell_in),
		cmocka_unit_test(the_timers_jitter_makes_no_gaps),
		cmocka_unit_test(waits_are_drawn_in_the_timeline_whatever_the_profile),
		cmocka_unit_test(memory_is_in_bytes_and_has_no_gaps),
		cmocka_unit_test(an_unfinished_span_is_marked),
		cmocka_unit_test(async_spans_take_as_few_lanes_as_needed),
		cmocka_unit_test(lanes_past_the_limit_are_counted),
		cmocka_unit_test(the_slowest_frame_is_shown_across_all_threads),
		cmocka_unit_test(too_many_samples_are_thinned_and_keep_their_shares),
		cmocka_unit_test(too_many_spans_are_merged_and_the_long_ones_stay_exact),
		cmocka_unit_test(of_many_threads_the_busiest_get_profiles),
		cmocka_unit_test(hostile_names_are_escaped),
		cmocka_unit_test(an_empty_recording_is_a_valid_file),
		cmocka_unit_test(any_sequence_of_markers_ties_and_losses_is_accepted),
	};
	return RUN_TESTS(tests);
}
