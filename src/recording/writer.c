#include "recording/writer.h"

#include <sys/random.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/notices.h"
#include "base/text.h"
#include "recording/event_codec.h"
#include "recording/tables.h"

/*
 * A chunk is closed at about this size, so that a damaged chunk loses little and a reader can hold many chunks at once.
 */
#define CHUNK_TARGET_BYTES (256u << 10)

/* These limits keep one record small enough that it cannot take a chunk past CHUNK_LIMIT_BYTES. */
#define ROWS_PER_RECORD 16384
#define STRINGS_PER_RECORD 512

/* A chunk that has not been compressed yet. */
struct plain_chunk {
	struct chunk_header header;
	/* The table of runs, which is stored before `content`. Only a chunk of events has one. */
	ARRAY(uint8_t) runs;
	ARRAY(uint8_t) content;
};

struct batch {
	ARRAY(struct plain_chunk) chunks;
};

struct writer {
	struct catalog *catalog;
	uint64_t segment;
	uint32_t chunk_counts[CHUNK_SEGMENT_TYPE_END];
	/* For each table, the first id that is not yet written. */
	uint32_t next_ids[TABLE_END];
	/* The notices that are not yet written. */
	struct notices notices;

	/* The closed chunks of events that wait for writer_take(), and their total size. */
	ARRAY(struct plain_chunk) full_chunks;
	size_t full_bytes;
	/* The open chunk of events, and the state, offset and start time of its current run. */
	struct plain_chunk events;
	struct run_state run;
	size_t run_offset;
	uint64_t run_start_ns;
};

void recording_put_header(ARRAY(uint8_t) *bytes)
{
	struct file_header header = { .version = FORMAT_VERSION };
	memcpy(header.magic, FILE_MAGIC, sizeof(header.magic));
	put_bytes(bytes, &header, sizeof(header));
}

struct writer *writer_create(struct catalog *catalog)
{
	struct writer *writer = NEW(struct writer);
	writer->catalog = catalog;
	if (getrandom(&writer->segment, sizeof(writer->segment), GRND_NONBLOCK) < 0)
		writer->segment = clock_read_ns(CLOCK_REALTIME);
	for (size_t table = 0; table < TABLE_END; table++)
		writer->next_ids[table] = 1;
	return writer;
}

static void plain_chunk_deinit(struct plain_chunk *chunk)
{
	arrfree(chunk->runs);
	arrfree(chunk->content);
}

static void plain_chunks_free(ARRAY(struct plain_chunk) chunks)
{
	FOR_EACH(chunk, chunks)
		plain_chunk_deinit(chunk);
	arrfree(chunks);
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	plain_chunks_free(writer->full_chunks);
	plain_chunk_deinit(&writer->events);
	notices_clear(&writer->notices);
	free(writer);
}

/* Unless `chunk` is empty, numbers it, moves it to the end of `*chunks`, and leaves it empty. */
static void close_chunk(struct writer *writer, enum chunk_type type, struct plain_chunk *chunk,
                        ARRAY(struct plain_chunk) *chunks)
{
	if (!chunk->content)
		return;
	chunk->header.type = type;
	chunk->header.segment = writer->segment;
	chunk->header.sequence = writer->chunk_counts[type]++;
	arrput(*chunks, *chunk);
	*chunk = (struct plain_chunk){ 0 };
}

static void end_run(struct writer *writer)
{
	struct plain_chunk *chunk = &writer->events;
	put_varint(&chunk->runs, arrlenu(chunk->content) - writer->run_offset);
	chunk->header.latest_ns = MAX(chunk->header.latest_ns, writer->run.time_ns);
}

static void begin_run(struct writer *writer, uint64_t time_ns)
{
	struct plain_chunk *chunk = &writer->events;
	if (chunk->content) {
		end_run(writer);
		chunk->header.earliest_ns = MIN(chunk->header.earliest_ns, time_ns);
	} else {
		chunk->header.earliest_ns = time_ns;
		writer->run_start_ns = 0;
	}
	put_varint(&chunk->runs, zigzag(time_ns - writer->run_start_ns));
	writer->run = (struct run_state){ .time_ns = time_ns };
	writer->run_offset = arrlenu(chunk->content);
	writer->run_start_ns = time_ns;
}

static size_t plain_chunk_bytes(const struct plain_chunk *chunk)
{
	return arrlenu(chunk->runs) + arrlenu(chunk->content);
}

static void close_events(struct writer *writer)
{
	if (!writer->events.content)
		return;
	end_run(writer);
	writer->full_bytes += plain_chunk_bytes(&writer->events);
	close_chunk(writer, CHUNK_EVENTS, &writer->events, &writer->full_chunks);
}

void writer_add(struct writer *writer, const struct event *event)
{
	/* No real clock gives such a time, and it would make a reader reject the whole chunk. */
	if (event->time_ns >= TIME_LIMIT_NS)
		return;
	struct plain_chunk *chunk = &writer->events;
	if (!chunk->content || event->time_ns < writer->run.time_ns)
		begin_run(writer, event->time_ns);

	uint8_t *end = encode_event(arraddnptr(chunk->content, ENCODED_EVENT_LIMIT_BYTES), &writer->run, event);
	ARRAY_TRUNCATE(chunk->content, (size_t)(end - chunk->content));
	if (plain_chunk_bytes(chunk) >= CHUNK_TARGET_BYTES - ENCODED_EVENT_LIMIT_BYTES)
		close_events(writer);
}

void writer_add_notice(struct writer *writer, const char *text)
{
	notices_add(&writer->notices, "%.*s", (int)text_truncated_length(text, strlen(text), CATALOG_STRING_LIMIT),
	            text);
}

size_t writer_pending_bytes(const struct writer *writer)
{
	return writer->full_bytes + plain_chunk_bytes(&writer->events);
}

static void close_if_full(struct writer *writer, struct plain_chunk *definitions, struct batch *batch)
{
	if (plain_chunk_bytes(definitions) >= CHUNK_TARGET_BYTES)
		close_chunk(writer, CHUNK_DEFINITIONS, definitions, &batch->chunks);
}

/* Returns the ids of the table's rows that were revised or added since the last batch. The caller frees the array. */
static ARRAY(uint32_t) take_changed_ids(struct writer *writer, enum catalog_table table,
                                        ARRAY(const struct revision) revisions)
{
	ARRAY(uint32_t) ids = NULL;
	uint32_t *next_id = &writer->next_ids[table];
	FOR_EACH(revision, revisions) {
		if (revision->table == table && revision->id < *next_id)
			arrput(ids, revision->id);
	}
	for (uint32_t count = catalog_count(writer->catalog, table); *next_id < count; ++*next_id)
		arrput(ids, *next_id);
	return ids;
}

static void take_definitions(struct writer *writer, struct batch *batch)
{
	struct plain_chunk definitions = { 0 };
	AUTO_ARRAY(struct revision) revisions = catalog_take_revisions(writer->catalog);
	for (enum catalog_table table = 0; table < TABLE_END; table++) {
		AUTO_ARRAY(uint32_t) ids = take_changed_ids(writer, table, revisions);
		size_t step = table == TABLE_STRINGS ? STRINGS_PER_RECORD : ROWS_PER_RECORD;
		for (size_t done = 0; done < arrlenu(ids); done += step) {
			put_rows(&definitions.content, writer->catalog, table, ids + done,
			         MIN(step, arrlenu(ids) - done));
			close_if_full(writer, &definitions, batch);
		}
	}
	FOR_EACH(notice, writer->notices.lines) {
		put_varint(&definitions.content, DEFINITION_NOTICE);
		put_text(&definitions.content, *notice);
		close_if_full(writer, &definitions, batch);
	}
	notices_clear(&writer->notices);
	close_chunk(writer, CHUNK_DEFINITIONS, &definitions, &batch->chunks);
}

static void add_summary(struct writer *writer, const struct segment_summary *summary, struct batch *batch)
{
	struct plain_chunk chunk = { 0 };
	put_summary(&chunk.content, summary);
	close_chunk(writer, CHUNK_SESSION, &chunk, &batch->chunks);
}

/*
 * Definitions come before events, and the closing session chunk comes last. So wherever a file is truncated, the
 * remaining events have their definitions, and the file does not claim to have ended cleanly.
 */
struct batch *writer_take(struct writer *writer, const struct session *session)
{
	struct batch *batch = NEW(struct batch);
	if (!writer->chunk_counts[CHUNK_SESSION]) {
		struct segment_summary opening = { .session = *session };
		opening.session.ended_cleanly = false;
		add_summary(writer, &opening, batch);
	}
	take_definitions(writer, batch);

	close_events(writer);
	FOR_EACH(chunk, writer->full_chunks)
		arrput(batch->chunks, *chunk);
	ARRAY_CLEAR(writer->full_chunks);
	writer->full_bytes = 0;

	struct segment_summary closing = { *session, writer->chunk_counts[CHUNK_DEFINITIONS],
		                           writer->chunk_counts[CHUNK_EVENTS] };
	add_summary(writer, &closing, batch);
	return batch;
}

size_t batch_size_bytes(const struct batch *batch)
{
	size_t size_bytes = 0;
	FOR_EACH(chunk, batch->chunks)
		size_bytes += plain_chunk_bytes(chunk);
	return size_bytes;
}

void batch_pack(struct batch *batch, ARRAY(uint8_t) *bytes)
{
	AUTO_ARRAY(uint8_t) plain = NULL;
	FOR_EACH(chunk, batch->chunks) {
		ARRAY_CLEAR(plain);
		if (chunk->header.type == CHUNK_EVENTS) {
			put_varint(&plain, arrlenu(chunk->runs));
			put_bytes(&plain, chunk->runs, arrlenu(chunk->runs));
		}
		put_bytes(&plain, chunk->content, arrlenu(chunk->content));
		if (chunk->header.type == CHUNK_DEFINITIONS)
			put_padded_chunk(bytes, chunk->header, plain, arrlenu(plain));
		else
			put_chunk(bytes, chunk->header, plain, arrlenu(plain));
		plain_chunk_deinit(chunk);
	}
	batch_free(batch);
}

void batch_free(struct batch *batch)
{
	if (batch)
		plain_chunks_free(batch->chunks);
	free(batch);
}
