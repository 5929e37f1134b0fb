/* The bytes of a recording, as far as its writer and its reader share them. See docs/recording-format.md. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cursor.h"
#include "model/session.h"

#define FORMAT_VERSION 1
#define FILE_MAGIC "\x89SPPERF\n"
#define CHUNK_MAGIC "\xc7SPC"

/* The most that one chunk holds, before and after compression. */
#define CHUNK_LIMIT_BYTES (4u << 20)

/* The writer pads definitions that would unpack to more than this many times their stored size. */
#define EXPANSION_LIMIT 64

/* Times are below this, so that sums of two cannot overflow. */
#define TIME_LIMIT_NS (UINT64_C(1) << 62)

#define VARINT_LIMIT_BYTES 10

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they lie in memory");

struct __attribute__((packed)) file_header {
	char magic[8];
	uint32_t version;
};

/* The numbers of these enumerations never change. */
enum chunk_type {
	CHUNK_SESSION = 1,
	CHUNK_DEFINITIONS = 2,
	CHUNK_EVENTS = 3,
	CHUNK_TYPE_END
};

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
	uint64_t segment;
	/* Of its events. */
	uint64_t earliest_ns;
	uint64_t latest_ns;
	/* Counts the segment's chunks of this type, from 0. */
	uint32_t sequence;
	uint32_t stored_bytes;
	uint32_t plain_bytes;
	uint32_t stored_crc;
	uint32_t reserved;
	/* Of all the above. */
	uint32_t header_crc;
};

_Static_assert(sizeof(struct chunk_header) == 56, "the header has no padding");

/* The content of a session chunk. */
struct segment_summary {
	struct session session;
	/* How many chunks of these types came before it. */
	uint32_t definition_chunks;
	uint32_t event_chunks;
};

uint32_t checksum(const void *bytes, size_t size_bytes);

/* Whether the magic, the header's own checksum and the limits hold. */
bool chunk_header_is_valid(const struct chunk_header *header);

/* Compresses `plain`, completes the header's magic, sizes and checksums, and appends both to the array `*bytes`. */
void put_chunk(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes);

/* The same, with as much padding as EXPANSION_LIMIT calls for. */
void put_padded_chunk(ARRAY(uint8_t) *bytes, struct chunk_header header, const void *plain, size_t plain_bytes);

/* Each appends to the array `*bytes`. Text is its length and then its bytes. */
void put_bytes(ARRAY(uint8_t) *bytes, const void *source, size_t size_bytes);
void put_varint(ARRAY(uint8_t) *bytes, uint64_t value);
void put_text(ARRAY(uint8_t) *bytes, const char *text);
void put_summary(ARRAY(uint8_t) *bytes, const struct segment_summary *summary);

/* The bytes that follow a length. */
struct cursor cursor_block(struct cursor *cursor);

/* False if it is malformed. */
bool parse_summary(struct cursor cursor, struct segment_summary *summary);

/* Unsigned LEB128. Returns the end of what it wrote. */
static inline uint8_t *encode_varint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

/* Makes a difference that may be negative into a small number: 0, -1, 1, -2 become 0, 1, 2, 3. */
static inline uint64_t zigzag(uint64_t difference)
{
	return (difference << 1) ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t value)
{
	return (value >> 1) ^ (0 - (value & 1));
}
