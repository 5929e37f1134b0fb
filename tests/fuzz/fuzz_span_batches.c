/*
 * Fuzzes the decoder of marker records. The input is a series of one thread's batches. Each has a start and an end
 * cursor (8 bytes each), flags (1), a count of unpublished records (1), a load bias (4), a number of words (2), and
 * then those words.
 *
 * The vDSO, loaded with that bias, plays the module with markers. Addresses outside it read as generated text.
 */
#include <string.h>

#include "base/cursor.h"
#include "base/memory.h"
#include "capture/sources/markers/stream.h"
#include "tests/fuzz/fuzz.h"

struct observer {
	struct marker_decoder decoder;
	uint64_t last_ns;
};

static struct source_frame name_function(__attribute__((unused)) void *context, uint32_t pid, uint64_t address,
                                         uint64_t time_ns)
{
	static char name[1024];
	snprintf(name, sizeof(name), "%*u", (int)(address % 700), pid + (uint32_t)time_ns);
	return (struct source_frame){ .function = name };
}

static size_t read_memory(__attribute__((unused)) void *context, uint64_t address, void *to, size_t size_bytes)
{
	size_t count = MIN(size_bytes, address % 2048);
	memset(to, (int)(address >> 11), count);
	return count;
}

/* Reads every byte of the text, so that AddressSanitizer catches a length that is out of bounds. */
static void name_thread(__attribute__((unused)) void *context, const char *name, size_t length)
{
	free(memcpy(allocate(1, length), name, length));
}

static void emit(void *context, const struct event *event)
{
	struct observer *observer = context;
	FUZZ_CHECK(event->kind >= EVENT_SPAN_BEGIN && event->kind <= EVENT_SPAN_GAP);
	FUZZ_CHECK(event->time_ns >= observer->last_ns && event->time_ns >= observer->decoder.start_ns);
	FUZZ_CHECK(event->site < catalog_count(marker_sites_catalog(observer->decoder.sites), TABLE_SITES));
	FUZZ_CHECK(event->kind != EVENT_SPAN_BEGIN || event->site);
	FUZZ_CHECK(event->text_length <= EVENT_TEXT_LIMIT);
	if (event->text)
		name_thread(context, event->text, event->text_length);
	observer->last_ns = event->time_ns;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	AUTO(binary_free) struct binary *vdso = NULL;
	error_free(binary_open_vdso(&vdso));
	struct observer observer = { 0 };
	struct marker_host host = { &observer, name_function, read_memory, name_thread, emit };
	marker_decoder_init(&observer.decoder, &host);
	observer.decoder.start_ns = 16;
	tsc_clock_add(&observer.decoder.clock, (struct clock_reading){ 1, 1 });
	tsc_clock_add(&observer.decoder.clock, (struct clock_reading){ 1ULL << 40, 1ULL << 38 });

	struct span_batch batch = { .header.time_ns = 1ULL << 60 };
	struct marker_stream stream = marker_stream_begin(&batch);
	for (struct cursor input = cursor_over(bytes, size_bytes); input.left;) {
		batch.start = cursor_fixed(&input, 8);
		batch.end = cursor_fixed(&input, 8);
		batch.flags = cursor_fixed(&input, 1);
		batch.unpublished = cursor_fixed(&input, 1);
		uint64_t bias = cursor_fixed(&input, 4), wanted_words = cursor_fixed(&input, 2);
		batch.word_count = MIN(wanted_words, input.left / 8);
		AUTO_FREE uint64_t *words = NEW_ARRAY(uint64_t, batch.word_count);
		for (uint32_t i = 0; i < batch.word_count; i++)
			words[i] = cursor_fixed(&input, 8);
		if (vdso)
			marker_address_space_add(&stream.space, (struct marker_module){ .binary = vdso, .bias = bias });
		marker_stream_decode(&stream, &observer.decoder, &batch, words);
	}
	marker_stream_deinit(&stream);
	marker_decoder_deinit(&observer.decoder);
	return 0;
}
