#include "tests/support/chunks.h"

#include <inttypes.h>

#include "recording/input.h"
#include "recording/writer.h"
#include "tests/support/testing.h"

ARRAY(struct loose_chunk) chunks_unpack(ARRAY(const uint8_t) bytes)
{
	struct input input;
	input_init_bytes(&input, "bytes", bytes, arrlenu(bytes));
	AUTO_ARRAY(struct chunk) found = NULL;
	assert_ok(input_scan(&input, (struct progress_hook){ 0 }, &found));
	struct unpacker unpacker = { 0 };
	ARRAY(struct loose_chunk) chunks = NULL;
	FOR_EACH(chunk, found) {
		struct loose_chunk loose = { chunk->header, chunk->offset,
			                     chunk->offset + sizeof(chunk->header) + chunk->header.stored_bytes, NULL };
		AUTO_FREE uint8_t *plain = unpack_chunk(&unpacker, chunk);
		put_bytes(&loose.plain, plain, chunk->header.plain_bytes);
		arrput(chunks, loose);
	}
	unpacker_deinit(&unpacker);
	input_deinit(&input);
	return chunks;
}

ARRAY(uint8_t) chunks_pack(ARRAY(const struct loose_chunk) chunks)
{
	ARRAY(uint8_t) bytes = NULL;
	recording_put_header(&bytes);
	FOR_EACH(chunk, chunks)
		put_chunk(&bytes, chunk->header, chunk->plain, arrlenu(chunk->plain));
	return bytes;
}

void chunks_free(ARRAY(struct loose_chunk) chunks)
{
	FOR_EACH(chunk, chunks)
		arrfree(chunk->plain);
	arrfree(chunks);
}

struct loose_chunk *chunks_find(ARRAY(struct loose_chunk) chunks, enum chunk_type type, uint32_t sequence)
{
	FOR_EACH(chunk, chunks) {
		if (chunk->header.type == type && chunk->header.sequence == sequence)
			return chunk;
	}
	fail_msg("there is no chunk %u of type %d", sequence, type);
	return NULL;
}

static void print_names(FILE *out, const struct catalog *catalog, const struct event *event)
{
	static const char *const kinds[EVENT_KIND_END] = {
		[EVENT_SAMPLE] = "sample", [EVENT_SPAN_BEGIN] = "begin",  [EVENT_SPAN_END] = "end",
		[EVENT_SPAN_GAP] = "gap",  [EVENT_CPU_HOLDER] = "holder", [EVENT_THREAD_START] = "start",
	};
	fprintf(out, "%" PRIu64 " %s %s", event->time_ns,
	        catalog_string(catalog, catalog_thread(catalog, event->thread)->name), kinds[event->kind] ?: "other");
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(catalog, event->stack, &frames);
	FOR_EACH(frame, frames)
		fprintf(out, "%c%s", frame == frames ? ' ' : ';', catalog_frame_name(catalog, *frame));
	if (event->site)
		fprintf(out, " %s", catalog_string(catalog, catalog_site(catalog, event->site)->name));
	if (event->text)
		fprintf(out, " '%s'", event->text);
}

char *describe_event(const struct catalog *catalog, const struct event *event)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	print_names(out, catalog, event);
	fprintf(out, " | %u %u %u %u %u %u %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %a", event->kind,
	        event->wait_kind, event->flags, event->source, catalog_thread(catalog, event->peer)->tid,
	        event->text_length, event->weight, event->duration_ns, event->runnable_ns, event->id, event->value);
	fclose(out);
	return text;
}

ARRAY(char *) describe_events(struct recording *recording)
{
	ARRAY(char *) lines = NULL;
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	for (const struct event *event; (event = event_stream_next(stream));)
		arrput(lines, describe_event(recording_catalog(recording), event));
	return lines;
}

const char *list_events(struct recording *recording)
{
	ARRAY(char *) lines = describe_events(recording);
	FOR_EACH(line, lines)
		strrchr(*line, '|')[-1] = '\0';
	const char *text = join_lines(lines);
	strings_free(lines);
	return text;
}

const char *join_lines(ARRAY(char *const) lines)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	FOR_EACH(line, lines)
		fprintf(out, "%s\n", *line);
	fclose(out);
	return keep(text);
}
