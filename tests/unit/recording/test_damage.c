#include "base/text.h"
#include "recording/definitions.h"
#include "recording/event_codec.h"
#include "tests/support/builder.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

#define BATCHES 4

/* Each batch has a sample in a new function called from `main`, and ends the span that the previous batch began. */
static struct builder *build(void)
{
	struct builder *builder = builder_create();
	thread_id thread = builder_thread(builder, 1, 1, "t");
	for (uint64_t batch = 0; batch < BATCHES; batch++) {
		if (batch) {
			builder_flush(builder);
			builder_end(builder, thread, 10 * batch);
		}
		builder_sample(builder, thread, text_of("main;f%d", (int)batch), 10 * batch + 1);
		builder_begin(builder, thread, "s", NULL, 10 * batch + 2);
	}
	builder_open(builder);
	return builder;
}

struct read_result {
	const char *events;
	const char *warnings;
	bool ended_cleanly;
};

/* If the reader rejects the file, the result has the error as its warning, and no events. */
static struct read_result read_bytes(const uint8_t *bytes, size_t size_bytes)
{
	AUTO(recording_free) struct recording *recording = NULL;
	struct error *error = recording_open_bytes("file", bytes, size_bytes, &recording);
	struct read_result result = { .events = error ? "" : list_events(recording) };
	result.warnings =
		error ? text_of("refused: %s", error_message(error)) : join_lines(recording_warnings(recording));
	result.ended_cleanly = !error && recording_session(recording)->ended_cleanly;
	error_free(error);
	return result;
}

static struct read_result read_chunks(ARRAY(const struct loose_chunk) chunks)
{
	AUTO_ARRAY(uint8_t) bytes = chunks_pack(chunks);
	return read_bytes(bytes, arrlenu(bytes));
}

static struct read_result read_without(enum chunk_type type, uint32_t sequence)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	builder->bytes[chunks_find(chunks, type, sequence)->end - 1] ^= 1;
	return read_bytes(builder->bytes, arrlenu(builder->bytes));
}

static size_t count_samples(const char *events)
{
	size_t count = 0;
	for (; (events = strstr(events, "sample")); events++)
		count++;
	return count;
}

TEST(truncation_at_any_byte_gives_each_whole_chunk_and_a_warning)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	const char *all = list_events(builder->recording);
	for (size_t size_bytes = 0; size_bytes < arrlenu(builder->bytes); size_bytes++) {
		size_t whole = 0;
		FOR_EACH(chunk, chunks)
			whole += chunk->header.type == CHUNK_EVENTS && chunk->end <= size_bytes;
		struct read_result result = read_bytes(builder->bytes, size_bytes);
		assert_int_equal(count_samples(result.events), whole);
		assert_memory_equal(result.events, all, strlen(result.events));
		assert_contains(result.warnings, size_bytes ? "truncated" : "empty");
		assert_false(result.ended_cleanly);
	}
}

TEST(any_changed_byte_costs_at_most_its_chunk_and_never_makes_a_wrong_stack)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	for (size_t at = 0; at < arrlenu(builder->bytes); at++) {
		if (at >= offsetof(struct file_header, version) && at < sizeof(struct file_header))
			continue;
		builder->bytes[at] ^= 0x10;
		struct read_result result = read_bytes(builder->bytes, arrlenu(builder->bytes));
		builder->bytes[at] ^= 0x10;

		size_t lost = 0;
		FOR_EACH(chunk, chunks)
			lost += chunk->header.type == CHUNK_EVENTS && at >= chunk->start && at < chunk->end;
		assert_int_equal(count_samples(result.events), BATCHES - lost);
		assert_contains(result.warnings, "damaged");
		for (const char *stack = result.events; (stack = strstr(stack, "sample "));) {
			stack += strlen("sample ");
			assert_true(!strncmp(stack, "main;f", strlen("main;f")) ||
			            !strncmp(stack, "[truncated]", strlen("[truncated]")));
		}
	}
}

TEST(chunks_are_found_again_after_bytes_were_dropped_or_added)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	size_t at = chunks_find(chunks, CHUNK_EVENTS, 1)->end - 9;
	arrdeln(builder->bytes, at, 8);
	assert_int_equal(count_samples(read_bytes(builder->bytes, arrlenu(builder->bytes)).events), BATCHES - 1);
	for (int zeros = 16290; zeros < 16400; zeros++) {
		AUTO_ARRAY(uint8_t) bytes = NULL;
		put_bytes(&bytes, builder->bytes, at);
		memset(arraddnptr(bytes, zeros), 0, zeros);
		put_bytes(&bytes, builder->bytes + at, arrlenu(builder->bytes) - at);
		struct read_result result = read_bytes(bytes, arrlenu(bytes));
		assert_int_equal(count_samples(result.events), BATCHES - 1);
		assert_lacks(result.warnings, "lost names");
	}
}

TEST(no_span_is_paired_across_lost_events)
{
	struct read_result result = read_without(CHUNK_EVENTS, 1);
	assert_contains(result.events,
	                "2 t begin s\n20 t gap\n20 t end\n21 t sample main;f2\n22 t begin s\n30 t end\n");
	assert_contains(result.warnings, "lost events");
}

TEST(lost_definitions_show_as_marked_stacks)
{
	struct read_result result = read_without(CHUNK_DEFINITIONS, 1);
	assert_contains(result.events, "11 t sample [truncated]\n12 t begin s\n20 t end\n21 t sample main;f2\n");
	assert_contains(result.warnings, "lost names");
	assert_string_equal(read_without(CHUNK_DEFINITIONS, 0).events,
	                    "1 [lost] sample [truncated]\n11 [lost] sample [truncated];f1\n"
	                    "21 [lost] sample [truncated];f2\n31 [lost] sample [truncated];f3\n");
}

TEST(a_newer_format_version_is_refused_by_name)
{
	AUTO(builder_free) struct builder *builder = build();
	builder->bytes[offsetof(struct file_header, version)] = 2;
	assert_contains(read_bytes(builder->bytes, arrlenu(builder->bytes)).warnings,
	                "refused: file has format version 2, newer");
}

/* The forged events form a single run that starts at time 0. */
static void forge_events(struct loose_chunk *chunk, const void *events, size_t size_bytes)
{
	ARRAY_CLEAR(chunk->plain);
	put_bytes(&chunk->plain, (uint8_t[]){ 2, 0, (uint8_t)size_bytes }, 3);
	put_bytes(&chunk->plain, events, size_bytes);
	chunk->header.earliest_ns = 0;
}

TEST(what_a_later_version_adds_is_skipped)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	put_bytes(&chunks_find(chunks, CHUNK_SESSION, BATCHES)->plain, "more", 4);
	put_bytes(&chunks_find(chunks, CHUNK_DEFINITIONS, 0)->plain, (uint8_t[]){ 99, 2, 7, 7 }, 4);
	/* An event of an unknown kind with a tag, and then a span's end with the unknown field 20. */
	const uint8_t events[] = { 99, 0x81, 0x01, 0, 1, 1, 'x', EVENT_SPAN_END, 0x80, 0x80, 0x40, 1, 0xff, 0x01 };
	forge_events(chunks_find(chunks, CHUNK_EVENTS, 0), events, sizeof(events));
	struct loose_chunk unknown = { .header = { .type = 99, .segment = chunks->header.segment } };
	arrput(chunks, unknown);

	struct read_result result = read_chunks(chunks);
	assert_contains(result.events, "1 t end\n10 t end\n11 t sample main;f1\n");
	assert_string_equal(result.warnings, "");
	assert_true(result.ended_cleanly);
}

TEST(forged_events_are_left_out_with_a_warning)
{
	const struct {
		uint8_t bytes[8];
		size_t size_bytes;
	} forgeries[] = {
		{ { EVENT_SAMPLE, 1 << FIELD_THREAD, 0, 99 }, 4 },
		{ { EVENT_SAMPLE, 0, 0 }, 3 },
		{ { EVENT_MARK, 1 << FIELD_THREAD | 1 << FIELD_SITE, 0, 1, 99 }, 5 },
		/*
		 * A sample of an unknown perf event, a tag that runs past the end, and a time after the chunk's latest.
		 */
		{ { EVENT_SAMPLE, 0x81, 0x02, 0, 1, 1 }, 6 },
		{ { EVENT_MARK, 0x81, 0x01, 0, 1, 50, 'x' }, 7 },
		{ { EVENT_SAMPLE, 1 << FIELD_THREAD, 100, 1 }, 4 },
	};
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	for (size_t i = 0; i < COUNT_OF(forgeries); i++) {
		forge_events(chunks_find(chunks, CHUNK_EVENTS, 0), forgeries[i].bytes, forgeries[i].size_bytes);
		struct read_result result = read_chunks(chunks);
		assert_string_equal(result.events, strstr(list_events(builder->recording), "10 t end"));
		assert_contains(result.warnings, "corrupt");
	}
}

TEST(a_stack_that_calls_itself_is_truncated_and_a_huge_id_takes_no_memory)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(builder->bytes);
	ARRAY(uint8_t) *plain = &chunks_find(chunks, CHUNK_DEFINITIONS, BATCHES - 1)->plain;
	put_bytes(plain, (uint8_t[]){ DEFINITION_STACKS, 4, 1, zigzag(2), zigzag(2), zigzag(2) }, 6);
	assert_contains(read_chunks(chunks).events, "1 t sample [truncated];main;f0\n");
	put_bytes(plain, (uint8_t[]){ DEFINITION_STACKS, 8, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0 }, 10);
	assert_contains(read_chunks(chunks).warnings, "lost names");
}

static const char *first_event_with(const char *name, const char *separator, size_t count)
{
	AUTO(builder_free) struct builder *builder = builder_create();
	AUTO_ARRAY(uint8_t) stack = NULL;
	for (size_t i = 0; i < count; i++) {
		put_bytes(&stack, name, strlen(name));
		arrput(stack, i + 1 < count ? separator[0] : '\0');
	}
	builder_sample(builder, builder_thread(builder, 1, 1, "t"), (char *)stack, 1);
	return list_events(builder_open(builder));
}

TEST(depths_are_whole_at_their_limits_and_marked_past_them)
{
	assert_lacks(first_event_with("f", ";", CATALOG_DEPTH_LIMIT), "[truncated]");
	assert_string_equal(first_event_with("f", ";", CATALOG_DEPTH_LIMIT + 1), "1 t sample [truncated];f\n");
	assert_lacks(first_event_with("f", ">", INLINE_DEPTH_LIMIT), "app+0x");
	assert_contains(first_event_with("f", ">", INLINE_DEPTH_LIMIT + 1), "sample app+0x");
}

TEST(a_small_file_that_would_unpack_to_much_is_refused)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO_FREE uint8_t *zeros = allocate(CHUNK_LIMIT_BYTES + 1, 1);
	struct chunk_header header = { .type = CHUNK_DEFINITIONS };
	put_chunk(&builder->bytes, header, zeros, CHUNK_LIMIT_BYTES + 1);
	assert_contains(read_bytes(builder->bytes, arrlenu(builder->bytes)).warnings, "damaged");
	for (; header.sequence < 5; header.sequence++)
		put_chunk(&builder->bytes, header, zeros, CHUNK_LIMIT_BYTES);
	assert_contains(read_bytes(builder->bytes, arrlenu(builder->bytes)).warnings, "refused: file is corrupt");
}

TEST(events_do_not_let_a_small_file_take_unbounded_memory)
{
	AUTO(builder_free) struct builder *builder = build();
	AUTO_FREE uint8_t *plain = allocate(CHUNK_LIMIT_BYTES, 1);
	for (struct chunk_header header = { .type = CHUNK_DEFINITIONS }; header.sequence < 80; header.sequence++)
		put_chunk(&builder->bytes, header, plain, CHUNK_LIMIT_BYTES);
	unsigned seed = 1;
	for (size_t i = 0; i < 100000; i++)
		plain[i] = (uint8_t)rand_r(&seed);
	put_chunk(&builder->bytes, (struct chunk_header){ .type = CHUNK_EVENTS }, plain, 100000);
	assert_contains(read_bytes(builder->bytes, arrlenu(builder->bytes)).warnings,
	                "refused: file unpacks to 320 MiB of stacks");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(truncation_at_any_byte_gives_each_whole_chunk_and_a_warning),
		cmocka_unit_test(any_changed_byte_costs_at_most_its_chunk_and_never_makes_a_wrong_stack),
		cmocka_unit_test(chunks_are_found_again_after_bytes_were_dropped_or_added),
		cmocka_unit_test(no_span_is_paired_across_lost_events),
		cmocka_unit_test(lost_definitions_show_as_marked_stacks),
		cmocka_unit_test(a_newer_format_version_is_refused_by_name),
		cmocka_unit_test(what_a_later_version_adds_is_skipped),
		cmocka_unit_test(forged_events_are_left_out_with_a_warning),
		cmocka_unit_test(a_stack_that_calls_itself_is_truncated_and_a_huge_id_takes_no_memory),
		cmocka_unit_test(depths_are_whole_at_their_limits_and_marked_past_them),
		cmocka_unit_test(a_small_file_that_would_unpack_to_much_is_refused),
		cmocka_unit_test(events_do_not_let_a_small_file_take_unbounded_memory),
	};
	return RUN_TESTS(tests);
}
