/*
 * Tests that the reader returns whatever the writer was given, without a warning. Each seed picks a shape for every
 * segment, and each shape comes close to one of the reader's limits.
 */
#include "base/map.h"
#include "recording/definitions.h"
#include "symbolize/locations.h"
#include "tests/support/builder.h"
#include "tests/support/chunks.h"
#include "tests/support/testing.h"

struct trial {
	unsigned short seed[3];
	struct builder *builder;
	uint64_t now_ns;
	/* The number of events that were written, and the sum of their hashes, which does not depend on their order. */
	uint64_t count;
	uint64_t digest;
};

static uint64_t below(struct trial *trial, uint64_t limit)
{
	return (uint64_t)nrand48(trial->seed) % limit;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_bytes(text, strlen(text), hash);
}

/* Hashes names and not ids, because the writer's ids differ from the reader's. */
static uint64_t hash_event(const struct catalog *catalog, const struct event *event)
{
	uint64_t hash = event->time_ns * 31 + event->kind + catalog_thread(catalog, event->thread)->tid;
	hash = hash_text(hash, catalog_string(catalog, catalog_site(catalog, event->site)->name));
	hash = hash_text(hash, event->text ?: "");
	for (stack_id id = event->stack; id; id = catalog_stack(catalog, id)->caller) {
		frame_id frame = catalog_location(catalog, catalog_stack(catalog, id)->location)->frame;
		for (; frame; frame = catalog_frame(catalog, frame)->inlined_into)
			hash = hash_text(hash, catalog_frame_name(catalog, frame));
	}
	return hash;
}

static void add(struct trial *trial, struct event event)
{
	event.time_ns = event.time_ns ?: (trial->now_ns += 1000 + below(trial, 1000));
	event.thread = event.thread ?: builder_thread(trial->builder, 1, 1, "main");
	builder_add(trial->builder, event);
	trial->digest += hash_event(trial->builder->catalog, &event);
	trial->count++;
}

static location_id location_of(struct trial *trial, const char *name)
{
	return catalog_stack(trial->builder->catalog, builder_stack(trial->builder, name))->location;
}

static void add_recursions(struct trial *trial, size_t count)
{
	const location_id locations[] = { location_of(trial, "a"), location_of(trial, "b") };
	while (count--) {
		stack_id stack = below(trial, 2) ? STACK_TRUNCATED : 0;
		for (size_t depth = stack; depth < CATALOG_DEPTH_LIMIT; depth++)
			stack = catalog_add_stack(trial->builder->catalog, stack,
			                          locations[depth < 24 && below(trial, 2)]);
		add(trial, (struct event){ .kind = EVENT_SAMPLE, .stack = stack });
	}
}

static void add_deepest_stacks(struct trial *trial)
{
	add_recursions(trial, 1 + below(trial, 20));
}

static void add_similar_names(struct trial *trial, size_t count)
{
	char name[CATALOG_STRING_LIMIT + 100];
	while (count--) {
		size_t length = CATALOG_STRING_LIMIT - 50 + below(trial, 100);
		memset(name, 'n', length);
		name[length] = '\0';
		name[sprintf(name, "%zu", count)] = (char)(1 + below(trial, 255));
		add(trial, (struct event){ .kind = EVENT_MARK, .site = builder_site(trial->builder, name) });
	}
}

static void add_longest_names(struct trial *trial)
{
	add_similar_names(trial, below(trial, 1500));
}

static void add_long_chain_of_inlined_calls(struct trial *trial)
{
	struct catalog *catalog = trial->builder->catalog;
	AUTO_ARRAY(struct source_frame) frames = NULL;
	for (size_t left = INLINE_DEPTH_LIMIT - 2 + below(trial, 5); left; left--)
		arrput(frames, ((struct source_frame){ .function = "inlined" }));
	module_id module = catalog_add_module(catalog, (struct module){ .path = catalog_add_string(catalog, "/lib") });
	struct location location = { .address = 1, .module = module };
	location.frame = locations_add_chain(catalog, module, (struct source_chain){ frames, arrlenu(frames), true });
	add(trial, (struct event){ .kind = EVENT_SAMPLE,
	                           .stack = catalog_add_stack(catalog, 0, catalog_add_location(catalog, location)) });
}

static void add_many_threads(struct trial *trial)
{
	for (uint32_t tid = below(trial, 20000); tid; tid--)
		add(trial, (struct event){ .kind = EVENT_THREAD_EXIT,
		                           .thread = builder_thread(trial->builder, tid, tid, "t") });
}

/* Each event is a run of its own, and the events' chunk overlaps the chunks of every earlier segment. */
static void add_late_events_with_longest_tags(struct trial *trial)
{
	char tag[EVENT_TEXT_LIMIT + 1] = "";
	memset(tag, 't', EVENT_TEXT_LIMIT);
	for (size_t left = below(trial, 3000); left; left--)
		add(trial, (struct event){ .time_ns = 1 + below(trial, trial->now_ns),
		                           .kind = EVENT_SPAN_BEGIN,
		                           .site = builder_site(trial->builder, "late"),
		                           .text = tag });
}

static void add_longest_notices(struct trial *trial)
{
	char text[2 * CATALOG_STRING_LIMIT] = "";
	memset(text, 'w', sizeof(text) - 1);
	for (size_t left = below(trial, 200); left; left--)
		writer_add_notice(trial->builder->writer, text);
}

static void add_empty_segments(struct trial *trial)
{
	for (size_t left = below(trial, 200); left; left--)
		builder_next_segment(trial->builder);
}

static struct trial begin_trial(unsigned short seed)
{
	return (struct trial){ .seed = { seed, 7, seed }, .builder = builder_create(), .now_ns = 1000 };
}

static void end_trial(struct trial *trial)
{
	struct recording *recording = builder_open(trial->builder);
	uint64_t count = 0, digest = 0;
	struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream)); count++)
		digest += hash_event(recording_catalog(recording), event);
	event_stream_free(stream);
	assert_string_equal(join_lines(recording_warnings(recording)), "");
	assert_int_equal(count, trial->count);
	assert_int_equal(digest, trial->digest);

	/* spperf 0.1 rejects a file whose definitions unpack to more than this. */
	uint64_t plain_bytes = 0;
	AUTO(chunks_free) ARRAY(struct loose_chunk) chunks = chunks_unpack(trial->builder->bytes);
	FOR_EACH(chunk, chunks)
		plain_bytes += chunk->header.type == CHUNK_DEFINITIONS ? chunk->header.plain_bytes : 0;
	assert_true(plain_bytes <= 64 * arrlenu(trial->builder->bytes));
	builder_free(trial->builder);
}

TEST(any_mix_of_extreme_segments_is_read_back_whole)
{
	void (*const shapes[])(struct trial *) = {
		add_deepest_stacks,  add_longest_names,  add_long_chain_of_inlined_calls,   add_many_threads,
		add_longest_notices, add_empty_segments, add_late_events_with_longest_tags,
	};
	for (unsigned short seed = 1; seed <= 20; seed++) {
		struct trial trial = begin_trial(seed);
		for (size_t left = 1 + below(&trial, 10); left; left--) {
			shapes[below(&trial, COUNT_OF(shapes))](&trial);
			(below(&trial, 3) ? builder_next_segment : builder_flush)(trial.builder);
		}
		end_trial(&trial);
	}
}

/* Each recording has more than 16 MiB of definitions, which compress to much less than a 64th of that. */
TEST(definitions_that_compress_to_almost_nothing_are_read_back_whole)
{
	struct trial names = begin_trial(1);
	add_similar_names(&names, 10000);
	end_trial(&names);

	struct trial stacks = begin_trial(2);
	for (int segment = 0; segment < 20; segment++) {
		stacks.seed[0] = stacks.seed[1] = stacks.seed[2] = 0;
		add_recursions(&stacks, 100);
		builder_next_segment(stacks.builder);
	}
	end_trial(&stacks);
}

TEST(a_date_in_the_far_future_does_not_cost_the_recording)
{
	struct trial trial = begin_trial(1);
	trial.builder->session.start_unix_ns = UINT64_MAX / 2;
	add_deepest_stacks(&trial);
	end_trial(&trial);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_mix_of_extreme_segments_is_read_back_whole),
		cmocka_unit_test(definitions_that_compress_to_almost_nothing_are_read_back_whole),
		cmocka_unit_test(a_date_in_the_far_future_does_not_cost_the_recording),
	};
	return RUN_TESTS(tests);
}
