#include "recording/layout.h"

#include <stddef.h>
#include <zlib.h>
#include <zstd.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"

/*
 * Events are many, so compressing them must be fast. Definitions are written less often, but make up most of a file of
 * samples, so they are compressed harder.
 */
#define EVENTS_ZSTD_LEVEL 1
#define DEFINITIONS_ZSTD_LEVEL 5

enum source_flag {
	SOURCE_MEASURES_CPU_TIME = 1 << 0,
	SOURCE_MULTIPLEXED = 1 << 1,
};

enum slow_span_flag {
	SLOW_SPAN_OPEN = 1 << 0,
	SLOW_SPAN_BEGAN_EARLIER = 1 << 1,
};

uint32_t checksum(const void *bytes, size_t size_bytes)
{
	return (uint32_t)crc32_z(0, bytes, size_bytes);
}

static uint32_t header_checksum(const struct chunk_header *header)
{
	return checksum(header, offsetof(struct chunk_header, header_crc));
}

bool chunk_header_is_valid(const struct chunk_header *header)
{
	return memcmp(header->magic, CHUNK_MAGIC, sizeof(header->magic)) == 0 &&
	       header->header_crc == header_checksum(header) && header->stored_bytes <= CHUNK_LIMIT_BYTES &&
	       header->plain_bytes <= CHUNK_LIMIT_BYTES && header->earliest_ns <= header->latest_ns &&
	       header->latest_ns < TIME_LIMIT_NS;
}

/* Writes a zstd frame that the decoder skips, as padding. Returns the frame's size, which is at least `size_bytes`. */
static size_t put_skippable_frame(uint8_t *out, size_t size_bytes)
{
	const uint32_t frame_header[] = { ZSTD_MAGIC_SKIPPABLE_START, (uint32_t)size_bytes };
	memset(mempcpy(out, frame_header, sizeof(frame_header)), 0, size_bytes);
	return sizeof(frame_header) + size_bytes;
}

static void put_compressed(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes,
                           size_t least_stored_bytes)
{
	size_t start = arrlenu(*bytes);
	size_t room_bytes = ZSTD_compressBound(plain_bytes);
	uint8_t *stored = arraddnptr(*bytes, sizeof(header) + room_bytes) + sizeof(header);
	size_t stored_bytes = ZSTD_compress(stored, room_bytes, plain, plain_bytes,
	                                    header.type == CHUNK_EVENTS ? EVENTS_ZSTD_LEVEL : DEFINITIONS_ZSTD_LEVEL);
	/* With ZSTD_compressBound() bytes of room, compression can fail only for lack of memory. */
	if (ZSTD_isError(stored_bytes))
		memory_or_exit(NULL);
	if (stored_bytes < least_stored_bytes)
		stored_bytes += put_skippable_frame(stored + stored_bytes, least_stored_bytes - stored_bytes);

	memcpy(header.magic, CHUNK_MAGIC, sizeof(header.magic));
	header.plain_bytes = (uint32_t)plain_bytes;
	header.stored_bytes = (uint32_t)stored_bytes;
	header.stored_crc = checksum(stored, stored_bytes);
	header.header_crc = header_checksum(&header);
	memcpy(*bytes + start, &header, sizeof(header));
	arrsetlen(*bytes, start + sizeof(header) + stored_bytes);
}

void put_chunk(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes)
{
	put_compressed(bytes, header, plain, plain_bytes, 0);
}

void put_padded_chunk(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes)
{
	put_compressed(bytes, header, plain, plain_bytes, plain_bytes / EXPANSION_LIMIT);
}

void put_bytes(ARRAY(uint8_t) *bytes, const void *source, size_t size_bytes)
{
	if (size_bytes)
		memcpy(arraddnptr(*bytes, size_bytes), source, size_bytes);
}

void put_varint(ARRAY(uint8_t) *bytes, uint64_t value)
{
	uint8_t encoded[VARINT_LIMIT_BYTES];
	put_bytes(bytes, encoded, (size_t)(encode_varint(encoded, value) - encoded));
}

static void put_block(ARRAY(uint8_t) *bytes, const void *source, size_t size_bytes)
{
	put_varint(bytes, size_bytes);
	put_bytes(bytes, source, size_bytes);
}

void put_text(ARRAY(uint8_t) *bytes, const char *text)
{
	put_block(bytes, text, strlen(text));
}

struct cursor cursor_block(struct cursor *cursor)
{
	uint64_t size_bytes = cursor_varint(cursor);
	const void *bytes = cursor_bytes(cursor, size_bytes);
	return cursor->failed ? *cursor : cursor_over(bytes, size_bytes);
}

#define PUT_FIELD_TEXT(bytes, field) put_block(bytes, field, strnlen(field, sizeof(field)))

static void put_source(ARRAY(uint8_t) *bytes, const struct sample_source *source)
{
	AUTO_ARRAY(uint8_t) block = NULL;
	PUT_FIELD_TEXT(&block, source->name);
	put_varint(&block, source->period);
	put_varint(&block, (source->measures_cpu_time ? SOURCE_MEASURES_CPU_TIME : 0) |
	                           (source->multiplexed ? SOURCE_MULTIPLEXED : 0));
	put_block(bytes, block, arrlenu(block));
}

void put_summary(ARRAY(uint8_t) *bytes, const struct segment_summary *summary)
{
	const struct session *session = &summary->session;
	put_varint(bytes, session->id);
	put_varint(bytes, session->start_ns);
	put_varint(bytes, session->end_ns);
	/* The date is clamped, because a reader would reject the whole segment for a date past the limit. */
	put_varint(bytes, MIN(session->start_unix_ns, TIME_LIMIT_NS - 1));
	put_varint(bytes, session->frequency_hz);
	put_varint(bytes, session->features);
	put_varint(bytes, session->ended_cleanly);
	put_varint(bytes, summary->definition_chunks);
	put_varint(bytes, summary->event_chunks);
	PUT_FIELD_TEXT(bytes, session->target);
	PUT_FIELD_TEXT(bytes, session->architecture);
	PUT_FIELD_TEXT(bytes, session->kernel);
	put_varint(bytes, session->source_count);
	for (uint32_t i = 0; i < session->source_count; i++)
		put_source(bytes, &session->sources[i]);
	put_varint(bytes, LOSS_KIND_END);
	for (size_t i = 0; i < LOSS_KIND_END; i++)
		put_varint(bytes, session->losses[i]);
	for (size_t i = 0; i < LOSS_KIND_END; i++)
		put_varint(bytes, session->loss_causes[i]);
	put_varint(bytes, session->allocation_interval_bytes);
}

static void parse_text(struct cursor *cursor, char *field, size_t field_bytes)
{
	struct cursor block = cursor_block(cursor);
	AUTO_FREE char *text = text_printable((const char *)block.at, MIN(block.left, field_bytes));
	size_t length = text_truncated_length(text, strlen(text), field_bytes - 1);
	*(char *)mempcpy(field, text, length) = '\0';
}

static bool parse_source(struct cursor block, struct sample_source *source)
{
	parse_text(&block, source->name, sizeof(source->name));
	source->period = cursor_varint(&block);
	uint64_t flags = cursor_varint(&block);
	source->measures_cpu_time = flags & SOURCE_MEASURES_CPU_TIME;
	source->multiplexed = flags & SOURCE_MULTIPLEXED;
	return !block.failed;
}

bool parse_summary(struct cursor cursor, struct segment_summary *summary)
{
	*summary = (struct segment_summary){ 0 };
	struct session *session = &summary->session;
	session->id = cursor_varint(&cursor);
	session->start_ns = cursor_varint(&cursor);
	session->end_ns = cursor_varint(&cursor);
	session->start_unix_ns = cursor_varint(&cursor);
	session->frequency_hz = (uint32_t)cursor_varint(&cursor);
	session->features = (uint32_t)cursor_varint(&cursor);
	session->ended_cleanly = cursor_varint(&cursor);
	summary->definition_chunks = (uint32_t)cursor_varint(&cursor);
	summary->event_chunks = (uint32_t)cursor_varint(&cursor);
	parse_text(&cursor, session->target, sizeof(session->target));
	parse_text(&cursor, session->architecture, sizeof(session->architecture));
	parse_text(&cursor, session->kernel, sizeof(session->kernel));

	uint64_t source_count = cursor_varint(&cursor);
	if (source_count > SESSION_SOURCE_LIMIT)
		return false;
	for (; session->source_count < source_count; session->source_count++) {
		if (!parse_source(cursor_block(&cursor), &session->sources[session->source_count]))
			return false;
	}

	uint64_t loss_count = cursor_varint(&cursor);
	for (uint64_t i = 0; i < loss_count && !cursor.failed; i++) {
		uint64_t lost = cursor_varint(&cursor);
		if (i < LOSS_KIND_END)
			session->losses[i] = lost;
	}
	for (uint64_t i = 0; i < loss_count && cursor.left; i++) {
		uint64_t causes = cursor_varint(&cursor);
		if (i < LOSS_KIND_END)
			session->loss_causes[i] = (uint32_t)causes;
	}
	if (cursor.left)
		session->allocation_interval_bytes = cursor_varint(&cursor);
	session->end_ns = MAX(session->end_ns, session->start_ns);
	return !cursor.failed && session->end_ns < TIME_LIMIT_NS && session->start_unix_ns < TIME_LIMIT_NS;
}

void put_dump_cause_chunk(ARRAY(uint8_t) *bytes, uint64_t segment, uint32_t sequence, const struct dump_cause *cause)
{
	AUTO_ARRAY(uint8_t) plain = NULL;
	put_varint(&plain, cause->reason);
	if (cause->reason == DUMP_TRIGGER) {
		const struct slow_span *span = &cause->span;
		put_varint(&plain, cause->span_count);
		PUT_FIELD_TEXT(&plain, span->name);
		put_varint(&plain, span->limit_ns);
		put_varint(&plain,
		           (span->is_open ? SLOW_SPAN_OPEN : 0) | (span->began_earlier ? SLOW_SPAN_BEGAN_EARLIER : 0));
		put_varint(&plain, span->start_ns);
		put_varint(&plain, span->end_ns);
		put_varint(&plain, span->pid);
		put_varint(&plain, span->tid);
	}
	struct chunk_header header = { .type = CHUNK_DUMP_CAUSE, .segment = segment, .sequence = sequence };
	put_chunk(bytes, header, plain, arrlenu(plain));
}

bool parse_dump_cause(struct cursor cursor, struct dump_cause *cause)
{
	uint64_t reason = cursor_varint(&cursor);
	if (!reason || reason >= DUMP_REASON_END)
		return false;
	*cause = (struct dump_cause){ .reason = reason };
	if (reason != DUMP_TRIGGER)
		return true;
	struct slow_span *span = &cause->span;
	cause->span_count = cursor_varint(&cursor);
	parse_text(&cursor, span->name, sizeof(span->name));
	span->limit_ns = cursor_varint(&cursor);
	uint64_t flags = cursor_varint(&cursor);
	span->is_open = flags & SLOW_SPAN_OPEN;
	span->began_earlier = flags & SLOW_SPAN_BEGAN_EARLIER;
	span->start_ns = cursor_varint(&cursor);
	span->end_ns = cursor_varint(&cursor);
	span->pid = (uint32_t)cursor_varint(&cursor);
	span->tid = (uint32_t)cursor_varint(&cursor);
	return !cursor.failed && cause->span_count && span->start_ns <= span->end_ns && span->end_ns < TIME_LIMIT_NS;
}
