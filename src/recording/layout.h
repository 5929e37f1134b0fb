/*
 * The parts of the file format that the writer and the reader share: headers, limits and the encoding of numbers, text
 * and sessions. docs/recording-format.md describes the format.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cursor.h"
#include "model/dump_cause.h"
#include "model/session.h"

#define FORMAT_VERSION 1
#define FILE_MAGIC "\x89SPPERF\n"
#define CHUNK_MAGIC "\xc7SPC"

/* The largest content of one chunk, both before and after compression. */
#define CHUNK_LIMIT_BYTES (4u << 20)

/*
 * A chunk of definitions unpacks to at most this many times its stored size, because the writer pads it if necessary.
 * The reader relies on that to reject decompression bombs.
 */
#define EXPANSION_LIMIT 64

/* All times are below this limit, so that the sum of two times cannot overflow. */
#define TIME_LIMIT_NS (UINT64_C(1) << 62)

#define VARINT_LIMIT_BYTES 10

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they lie in memory");

struct __attribute__((packed)) file_header {
	char magic[8];
	uint32_t version;
};

/* The values of this enumeration and the next are stored in recordings, so they must never change. */
enum chunk_type {
	CHUNK_SESSION = 1,
	CHUNK_DEFINITIONS = 2,
	CHUNK_EVENTS = 3,
	/* The types from here on describe a file, and are no part of the segment whose id they have. */
	CHUNK_SEGMENT_TYPE_END,
	CHUNK_DUMP_CAUSE = CHUNK_SEGMENT_TYPE_END,
};

/* The type of a record in a chunk of definitions. */
enum definition_type {
	DEFINITION_NOTICE = 1,
	DEFINITION_STRINGS = 2,
	DEFINITION_THREADS = 3,
	DEFINITION_MODULES = 4,
	DEFINITION_FUNCTIONS = 5,
	DEFINITION_FRAMES = 6,
	DEFINITION_LOCATIONS = 7,
	DEFINITION_STACKS = 8,
	DEFINITION_SITES = 9,
};

struct chunk_header {
	char magic[4];
	uint32_t type;
	/* The random id of the segment that the chunk belongs to. */
	uint64_t segment;
	/* The times of the chunk's earliest and latest events, or 0 if it is not a chunk of events. */
	uint64_t earliest_ns;
	uint64_t latest_ns;
	/* Numbers the segment's chunks of this type, from 0. */
	uint32_t sequence;
	/* The size of the content as stored and after decompression, and the checksum of the stored content. */
	uint32_t stored_bytes;
	uint32_t plain_bytes;
	uint32_t stored_crc;
	uint32_t reserved;
	/* The checksum of the header's other fields. */
	uint32_t header_crc;
};

_Static_assert(sizeof(struct chunk_header) == 56, "the header has no padding");

/* The content of a session chunk. */
struct segment_summary {
	struct session session;
	/* How many of the segment's chunks of these two types were written before this session chunk. */
	uint32_t definition_chunks;
	uint32_t event_chunks;
};

/* CRC-32, as zlib computes it. */
uint32_t checksum(const void *bytes, size_t size_bytes);

/* Whether the header has the right magic number and checksum, and its sizes and times are within the limits. */
bool chunk_header_is_valid(const struct chunk_header *header);

/*
 * Compresses `plain`, fills in the header's magic number, sizes and checksums, and appends the whole chunk to `*bytes`.
 */
void put_chunk(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes);

/* Like put_chunk(), but pads the chunk as much as EXPANSION_LIMIT requires. */
void put_padded_chunk(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes);

/* Each of these appends a value to `*bytes`. Text is stored as its length and then its bytes. */
void put_bytes(ARRAY(uint8_t) *bytes, const void *source, size_t size_bytes);
void put_varint(ARRAY(uint8_t) *bytes, uint64_t value);
void put_text(ARRAY(uint8_t) *bytes, const char *text);
void put_summary(ARRAY(uint8_t) *bytes, const struct segment_summary *summary);

/* Reads a varint length, and returns a cursor over that many of the following bytes. */
struct cursor cursor_block(struct cursor *cursor);

/* Parses the content of a session chunk. Returns false if the content is malformed. */
bool parse_summary(struct cursor cursor, struct segment_summary *summary);

/*
 * Appends a whole chunk that says why a dump was written. `segment` is the id of the dump's last segment, and
 * `sequence` tells apart the dumps of one run.
 */
void put_dump_cause_chunk(ARRAY(uint8_t) *bytes, uint64_t segment, uint32_t sequence, const struct dump_cause *cause);

/* Parses the content of such a chunk. Returns false if the content is malformed, or gives an unknown reason. */
bool parse_dump_cause(struct cursor cursor, struct dump_cause *cause);

/* Writes the value as unsigned LEB128, and returns the end of the bytes written. */
static inline uint8_t *encode_varint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

/* Maps a signed difference to an unsigned number that makes a short varint: 0, -1, 1, -2 become 0, 1, 2, 3. */
static inline uint64_t zigzag(uint64_t difference)
{
	return (difference << 1) ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t value)
{
	return (value >> 1) ^ (0 - (value & 1));
}
