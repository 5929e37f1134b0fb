#include <inttypes.h>

#include "base/text.h"
#include "recording/merge.h"
#include "tests/support/builder.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

struct added {
	uint64_t time_ns;
	size_t order;
	char *line;
};

static int compare_added(const void *left_pointer, const void *right_pointer)
{
	const struct added *left = left_pointer, *right = right_pointer;
	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left->order, right->order);
}

/* Returns 0 half of the time, and otherwise a random number with a random width of up to `bits` bits. */
static uint64_t random_field(unsigned short *seed, unsigned bits)
{
	uint64_t value = (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
	return nrand48(seed) % 2 ? 0 : value >> (63 - nrand48(seed) % bits);
}

static struct event random_event(struct builder *builder, unsigned short *seed, uint64_t time_ns)
{
	static const char *const names[] = { "main",          "main;parse", "main;read;vfs_read_[k]",
		                             "main;copy_[k]", "a>b;c",      "[truncated];x" };
	long thread = nrand48(seed) % 6;
	struct event event = { .time_ns = time_ns, .kind = 1 + nrand48(seed) % (EVENT_KIND_END - 1) };
	event.thread = builder_thread(builder, 1, 1 + thread, names[thread]);
	event.stack = nrand48(seed) % 2 ? builder_stack(builder, names[nrand48(seed) % 6]) : 0;
	event.site = nrand48(seed) % 2 ? builder_site(builder, names[nrand48(seed) % 6]) : 0;
	event.peer = nrand48(seed) % 4 ? 0 : builder_thread(builder, 2, 20, "peer");
	event.text = nrand48(seed) % 4 ? NULL : names[nrand48(seed) % 6];
	event.text_length = event.text ? strlen(event.text) : 0;
	event.wait_kind = nrand48(seed) % WAIT_KIND_END;
	event.flags = random_field(seed, 8);
	event.weight = random_field(seed, 64);
	event.duration_ns = random_field(seed, 61);
	event.runnable_ns = event.duration_ns / 3;
	event.id = random_field(seed, 64);
	event.value = (double)random_field(seed, 64) / (double)(jrand48(seed) | 1);
	return event;
}

static void check_random_recording(unsigned short seed_value, size_t count)
{
	unsigned short seed[3] = { seed_value };
	AUTO(builder_free) struct builder *builder = builder_create();
	AUTO_ARRAY(struct added) added = NULL;
	uint64_t now_ns = 1000;
	for (size_t i = 0; i < count; i++) {
		now_ns += nrand48(seed) % 3;
		struct event event =
			random_event(builder, seed, nrand48(seed) % 8 ? now_ns : now_ns - nrand48(seed) % 1000);
		builder_add(builder, event);
		arrput(added, ((struct added){ event.time_ns, i, describe_event(builder->catalog, &event) }));
		if (nrand48(seed) % (count / 4) == 0)
			(nrand48(seed) % 2 ? builder_flush : builder_next_segment)(builder);
	}
	ARRAY_SORT(added, compare_added);

	struct recording *recording = builder_open(builder);
	for (int pass = 0; pass < 2; pass++) {
		ARRAY(char *) lines = describe_events(recording);
		assert_int_equal(arrlen(lines), count);
		for (size_t i = 0; i < count; i++)
			assert_string_equal(lines[i], added[i].line);
		strings_free(lines);
	}
	assert_null(recording_warnings(recording));
	FOR_EACH(event, added)
		free(event->line);
}

TEST(any_events_come_back_in_time_order_with_ties_as_they_were_added)
{
	for (unsigned short seed = 1; seed <= 20; seed++)
		check_random_recording(seed, 300);
	check_random_recording(21, 40000);
}

TEST(the_order_is_the_same_when_memory_is_too_short_to_hold_the_chunks)
{
	enum {
		CHUNKS = 12,
		EVENTS = 200
	};
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 1, 1, "t");
	for (uint64_t chunk = 0; chunk < CHUNKS; chunk++) {
		for (uint64_t i = 0; i < 2 * EVENTS; i++) {
			uint64_t time_ns = i % EVENTS;
			uint64_t merged_index = (time_ns * CHUNKS + chunk) * 2 + i / EVENTS;
			builder_add(builder,
			            (struct event){ time_ns, EVENT_FREE, .thread = thread, .id = merged_index });
		}
		builder_flush(builder);
	}
	struct merge *merge = merge_create(builder_open(builder), 1);
	struct event event;
	uint64_t count = 0;
	while (merge_next(merge, &event))
		assert_int_equal(event.id, count++);
	merge_free(merge);
	assert_int_equal(count, 2 * CHUNKS * EVENTS);
	assert_null(recording_warnings(builder->recording));
}

TEST(the_session_and_notices_come_back)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	struct session *session = &builder->session;
	session->sources[session->source_count++] = (struct sample_source){ "cache-misses", 10007, false, true };
	session->features = FEATURE_OFF_CPU | FEATURE_FRAME_POINTERS;
	session->start_ns = 5;
	session->end_ns = 500;
	session->losses[LOSS_SAMPLES] = 1;
	writer_add_notice(builder->writer, "no PMU");
	builder_flush(builder);
	session->losses[LOSS_SAMPLES] = 3;
	session->losses[LOSS_PROCESSES] = 9;
	writer_add_notice(builder->writer, "bell\a");

	struct recording *recording = builder_open(builder);
	assert_memory_equal(recording_session(recording), session, offsetof(struct session, ended_cleanly) + 1);
	assert_string_equal(join_lines(recording_notices(recording)), "no PMU\nbell\\x07\n");
	assert_int_equal(recording_format_version(recording), 1);
}

static stack_id add_unnamed(struct builder *builder, const char *path, enum module_kind kind, uint64_t address)
{
	struct module module = { .path = catalog_add_string(builder->catalog, path), .kind = kind };
	struct location location = { .address = address, .module = catalog_add_module(builder->catalog, module) };
	return catalog_add_stack(builder->catalog, 0, catalog_add_location(builder->catalog, location));
}

static void name_leaf(struct builder *builder, stack_id stack, const char *name)
{
	struct catalog *catalog = builder->catalog;
	stack_id named = builder_stack(builder, name);
	catalog_set_location_frame(catalog, catalog_stack(catalog, stack)->location,
	                           catalog_location(catalog, catalog_stack(catalog, named)->location)->frame);
}

static void add_sample(struct builder *builder, stack_id stack, uint64_t time_ns)
{
	builder_add(builder, (struct event){ time_ns, EVENT_SAMPLE, .thread = builder_thread(builder, 1, 1, "t"),
	                                     .stack = stack });
}

TEST(names_that_come_later_apply_to_earlier_events)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	stack_id early = add_unnamed(builder, "/lib/libz.so", MODULE_FILE, 0x10);
	add_sample(builder, early, 1);
	add_sample(builder, add_unnamed(builder, "/lib/libz.so", MODULE_FILE, 0xabc), 2);
	builder_flush(builder);
	name_leaf(builder, early, "inflate");
	catalog_set_thread_name(builder->catalog, 1, catalog_add_string(builder->catalog, "renamed"));
	assert_string_equal(list_events(builder_open(builder)),
	                    "1 renamed sample inflate\n2 renamed sample libz.so+0xabc\n");
}

TEST(kernel_addresses_stay_out_of_the_file_and_their_functions_stay_apart)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	const char *names[] = { "vfs_read_[k]", "schedule_[k]", NULL };
	for (uint64_t i = 0; i < COUNT_OF(names); i++) {
		stack_id stack = add_unnamed(builder, "[kernel]", MODULE_KERNEL, 0xffffffff81234560 + i);
		if (names[i])
			name_leaf(builder, stack, names[i]);
		add_sample(builder, stack, i);
	}
	struct recording *recording = builder_open(builder);
	assert_string_equal(list_events(recording),
	                    "0 t sample vfs_read_[k]\n1 t sample schedule_[k]\n2 t sample [unknown]_[k]\n");
	const struct catalog *catalog = recording_catalog(recording);
	for (location_id id = 1; id < catalog_count(catalog, TABLE_LOCATIONS); id++)
		assert_int_equal(catalog_location(catalog, id)->address, 0);
}

TEST(other_code_at_one_address_in_two_segments_keeps_its_own_name)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	const char *names[] = { "first", "second", "first" };
	for (uint64_t i = 0; i < COUNT_OF(names); i++) {
		stack_id stack = add_unnamed(builder, "[jit]", MODULE_JIT, 0x7000);
		name_leaf(builder, stack, names[i]);
		add_sample(builder, stack, i);
		builder_next_segment(builder);
	}
	assert_string_equal(list_events(builder_open(builder)),
	                    "0 t sample first\n1 t sample second\n2 t sample first\n");
	assert_int_equal(catalog_count(recording_catalog(builder->recording), TABLE_THREADS), 2);
}

TEST(tags_come_out_printable_and_within_the_limit)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 1, 1, "t");
	builder_add(builder,
	            (struct event){ 1, EVENT_SPAN_BEGIN, .thread = thread, .text = "a\0\xff\né!", .text_length = 6 });
	builder_begin(builder, thread, "s", text_of("%0*d", EVENT_TEXT_LIMIT + 1, 0), 2);
	assert_string_equal(list_events(builder_open(builder)),
	                    text_of("1 t begin 'a\\x00\\xff\\né'\n2 t begin s '%0*d'\n", EVENT_TEXT_LIMIT, 0));
}

TEST(a_catalog_larger_than_a_chunk_comes_back_whole)
{
	enum {
		COUNT = 1500
	};
	AUTO(builder_free) struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 1, 1, "t");
	for (int i = 0; i < COUNT; i++) {
		AUTO_FREE char *name = format_string("%0*d", CATALOG_STRING_LIMIT, i);
		builder_sample(builder, thread, name, i);
	}
	ARRAY(char *) lines = describe_events(builder_open(builder));
	assert_int_equal(arrlen(lines), COUNT);
	assert_contains(arrlast(lines), text_of("sample %0*d |", CATALOG_STRING_LIMIT, COUNT - 1));
	strings_free(lines);
	assert_null(recording_warnings(builder->recording));
}

TEST(the_session_covers_events_from_outside_its_times)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	uint64_t start_unix_ns = builder->session.start_unix_ns;
	builder_span(builder, builder_thread(builder, 1, 1, "t"), "s", 70, 300);
	builder->session.start_ns = 100;
	builder->session.end_ns = 200;
	const struct session *session = recording_session(builder_open(builder));
	assert_int_equal(session->start_ns, 70);
	assert_int_equal(session->end_ns, 300);
	assert_int_equal(session->start_unix_ns, start_unix_ns - 30);
}

static void note_share(void *last_share, double share)
{
	assert_true(share > *(double *)last_share);
	*(double *)last_share = share;
}

TEST(progress_rises_to_one)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	builder_samples(builder, builder_thread(builder, 1, 1, "t"), "main", 0, 50000);
	assert_between(writer_pending_bytes(builder->writer), 50000 * 3, 50000 * 16);
	double share = 0;
	recording_set_progress(builder_open(builder), note_share, &share);
	assert_int_equal(writer_pending_bytes(builder->writer), 0);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(builder->recording);
	while (event_stream_next(stream))
		continue;
	assert_true(share == 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_events_come_back_in_time_order_with_ties_as_they_were_added),
		cmocka_unit_test(the_order_is_the_same_when_memory_is_too_short_to_hold_the_chunks),
		cmocka_unit_test(the_session_and_notices_come_back),
		cmocka_unit_test(names_that_come_later_apply_to_earlier_events),
		cmocka_unit_test(kernel_addresses_stay_out_of_the_file_and_their_functions_stay_apart),
		cmocka_unit_test(other_code_at_one_address_in_two_segments_keeps_its_own_name),
		cmocka_unit_test(tags_come_out_printable_and_within_the_limit),
		cmocka_unit_test(a_catalog_larger_than_a_chunk_comes_back_whole),
		cmocka_unit_test(the_session_covers_events_from_outside_its_times),
		cmocka_unit_test(progress_rises_to_one),
	};
	return RUN_TESTS(tests);
}
