/*
 * Tests the recorder's decoder on records that the real markers of spperf.h write. Both run in this process, and the
 * test does the BPF program's job of copying batches out of the thread's buffer.
 */
#include <spperf.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/sources/markers/memory.h"
#include "capture/sources/markers/stream.h"
#include "system/process_memory.h"
#include "tests/support/transcript.h"

static struct spperf_v2_buffer *buffer;
static struct marker_decoder decoder;
static struct marker_stream stream;
static struct span_batch previous;
static ARRAY(struct event) events;

static size_t read_memory(__attribute__((unused)) void *context, uint64_t address, void *to, size_t size_bytes)
{
	return process_memory_read(getpid(), address, to, size_bytes);
}

static void emit(__attribute__((unused)) void *context, const struct event *event)
{
	arrput(events, *event);
}

static const struct marker_host host = { .read_memory = read_memory, .emit = emit };

/*
 * Marks the published records as handed over, as a probe hit would, so that the thread does not fire the probe itself.
 */
static void hand_over(void)
{
	buffer->handed_over = buffer->published;
}

/* Returns a batch with all the records from `cursor` on, including those that the thread has already handed over. */
static struct span_batch *read_from(uint64_t cursor)
{
	buffer->handed_over = cursor;
	struct span_batch *batch = keep(marker_buffer_read_batch(&previous));
	assert_non_null(batch);
	return batch;
}

static void decode(const struct span_batch *batch)
{
	marker_stream_decode(&stream, &decoder, batch, (const uint64_t *)(batch + 1));
}

static uint64_t cursor_now(void)
{
	return buffer->published;
}

static int set_up(__attribute__((unused)) void **state)
{
	/*
	 * A copy of the probes' code, followed by zeros in place of the recorders' no-op slots. The markers take a slot
	 * that is not a no-op for a breakpoint, so every recorder seems to be attached.
	 */
	static uint8_t *probes;
	if (!probes) {
		probes = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(probes, spperf_v2_probes, SPPERF_V2_SIGNATURE_OFFSET);
		__builtin___clear_cache((char *)probes, (char *)probes + SPPERF_V2_SIGNATURE_OFFSET);
	}
	spperf_v2_module.probes = probes;
	spperf_v2_module.semaphores.of.ready = 1;
	spperf_v2_module.process->is_on.value = 1;
	struct spperf_v2_thread *thread = spperf_v2_this_thread(spperf_v2_module.process);
	thread->clock.value = SPPERF_V2_MONOTONIC_CLOCK * SPPERF_V2_SLOTS;
	SPPERF_MARK("claims a buffer");
	buffer = thread->buffer;
	/* Start where both halves of the cursor are about to wrap around, so that the tests cover that case. */
	buffer->handed_over = buffer->published = buffer->reserved = UINT64_MAX - 100;
	previous = (struct span_batch){ .header.thread.tid = getpid(),
		                        .buffer_address = (uint64_t)buffer,
		                        .claimed_at = buffer->claimed_at,
		                        .flags = SPAN_BATCH_VERSION_2,
		                        .start = buffer->published };
	marker_decoder_init(&decoder, &host);
	stream = marker_stream_begin(&previous);
	previous.end = previous.start;
	decode(&previous);
	return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
	marker_stream_deinit(&stream);
	marker_decoder_deinit(&decoder);
	arrfree(events);
	return 0;
}

static const char *transcript(void)
{
	char *text;
	size_t length;
	FILE *file = open_memstream(&text, &length);
	FOR_EACH(event, events)
		transcribe_event(file, marker_sites_catalog(decoder.sites), event);
	fclose(file);
	return keep(text);
}

TEST(despite_lost_and_repeated_batches_each_event_is_decoded_once_or_counted_in_a_gap)
{
	unsigned short seed[3] = { 1, 2, 3 };
	int written = 0;
	for (int round = 0; round < 300; round++) {
		uint64_t start = cursor_now();
		struct span_batch *early = read_from(start);
		for (long left = nrand48(seed) % 200; left > 0; left--) {
			SPPERF_COUNTER(written % 3 ? "literal" : text_of("%*d", written % 40, 0), written);
			written++;
			if (nrand48(seed) % 100 == 0)
				decode(early = read_from(start));
		}
		struct span_batch *batch = read_from(start);
		/* 0 drops the batch, 1 drops only its words, and any other value delivers it. */
		long delivery = round == 299 ? 2 : nrand48(seed) % 6;
		if (delivery == 1)
			batch->word_count = 0;
		if (delivery != 0)
			decode(batch);
		decode(early);
		hand_over();
	}

	uint64_t next = 0, last_ns = 0;
	FOR_EACH(event, events) {
		if (event->kind == EVENT_COUNTER)
			assert_int_equal(event->value, next);
		next += event->kind == EVENT_SPAN_GAP ? event->weight : 1;
		assert_true(event->time_ns >= last_ns);
		last_ns = event->time_ns;
	}
	assert_int_equal(next, written);
	assert_between(decoder.lost_events[CAUSE_FULL_RING], 1, written / 2.0);
}

TEST(the_end_of_a_scope_that_began_in_a_gap_or_before_the_start_is_dropped)
{
	uint64_t start = cursor_now();
	{
		SPPERF_SCOPE("too early");
		decoder.start_ns = monotonic_ns() + 1;
		while (monotonic_ns() <= decoder.start_ns)
			continue;
		SPPERF_MARK("first");
		decode(read_from(start));
		SPPERF_SCOPE("lost");
		start = cursor_now();
		SPPERF_SCOPE("whole");
	}
	decode(read_from(start));
	assert_string_equal(transcript(), "!first GAP whole{ }");
}

TEST(records_that_a_signal_handler_cannot_fit_in_the_buffer_are_counted_as_lost)
{
	uint64_t start = cursor_now();
	buffer->writing_since = monotonic_ns() + 1000 * NS_PER_SECOND;
	for (int i = 0; i < 2000; i++)
		SPPERF_MARK("nested");
	assert_int_equal(cursor_now(), start);
	buffer->published = buffer->reserved;
	decode(read_from(start));
	buffer->writing_since = 0;

	assert_int_equal(arrlast(events).kind, EVENT_SPAN_GAP);
	assert_int_equal(count_parts(transcript(), "!nested") + arrlast(events).weight, 2000);
}

TEST(a_marker_that_was_abandoned_long_ago_becomes_a_gap)
{
	buffer->writing_since = monotonic_ns() - NS_PER_SECOND;
	buffer->reserved += SPPERF_V2_ONE_RECORD + 3;
	spperf_v2_lease_of(buffer)->renewed_at = 0;
	SPPERF_MARK("recovered");
	decode(read_from(buffer->handed_over));
	assert_string_equal(transcript(), "GAP !recovered");
	assert_int_equal(decoder.lost_events[CAUSE_TARGET_BUFFER], 1);
}

TEST(a_damaged_record_turns_the_rest_of_its_batch_into_a_gap)
{
	uint64_t start = cursor_now();
	for (int i = 0; i < 3; i++)
		SPPERF_MARK("mark");
	struct span_batch *batch = read_from(start);
	((uint64_t *)(batch + 1))[3] = 0;
	decode(batch);
	assert_string_equal(transcript(), "!mark GAP");
	assert_int_equal(decoder.lost_events[CAUSE_TARGET_BUFFER], 2);
}

TEST(a_buffer_that_was_overwritten_or_reused_is_not_read)
{
	buffer->reserved += SPAN_RING_WORDS + 1;
	assert_null(marker_buffer_read_batch(&previous));
	buffer->reserved = cursor_now();
	previous.claimed_at++;
	assert_null(marker_buffer_read_batch(&previous));
}

TEST(tsc_conversion_is_accurate_and_monotonic_after_thinning_and_survives_a_reset)
{
	/* The TSC advances by three ticks per nanosecond, and each reading of CLOCK_MONOTONIC is up to 6 ns late. */
	for (uint64_t i = 1; i <= 20000; i++)
		tsc_clock_add(&decoder.clock, (struct clock_reading){ i * 3000, i * 1000 + i % 7 });
	assert_int_equal(tsc_clock_convert(&decoder.clock, 2999), 0);
	uint64_t last_ns = 0;
	for (uint64_t ticks = 3000; ticks <= 60000000; ticks += 599) {
		uint64_t time_ns = tsc_clock_convert(&decoder.clock, ticks);
		assert_between(time_ns - ticks / 3.0, -2, 7);
		assert_true(time_ns >= last_ns);
		last_ns = time_ns;
	}
	tsc_clock_add(&decoder.clock, (struct clock_reading){ 100, 50000000 });
	tsc_clock_add(&decoder.clock, (struct clock_reading){ 300, 50000100 });
	assert_int_equal(tsc_clock_convert(&decoder.clock, 200), 50000050);
}

#define WITH_BUFFER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_BUFFER(despite_lost_and_repeated_batches_each_event_is_decoded_once_or_counted_in_a_gap),
		WITH_BUFFER(the_end_of_a_scope_that_began_in_a_gap_or_before_the_start_is_dropped),
		WITH_BUFFER(records_that_a_signal_handler_cannot_fit_in_the_buffer_are_counted_as_lost),
		WITH_BUFFER(a_marker_that_was_abandoned_long_ago_becomes_a_gap),
		WITH_BUFFER(a_damaged_record_turns_the_rest_of_its_batch_into_a_gap),
		WITH_BUFFER(a_buffer_that_was_overwritten_or_reused_is_not_read),
		WITH_BUFFER(tsc_conversion_is_accurate_and_monotonic_after_thinning_and_survives_a_reset),
	};
	return RUN_TESTS(tests);
}
