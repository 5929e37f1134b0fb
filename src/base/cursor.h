/*
 * Bounds-checked reading of untrusted, little-endian bytes. A read past the end gives 0 or NULL and sets `failed`,
 * which stays set: a parser reads a whole record and then checks once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size_bytes)
{
	return (struct cursor){ .at = bytes, .left = size_bytes };
}

/* Marks the input as invalid, so that all later reads fail too. Returns NULL. */
static inline const void *cursor_fail(struct cursor *cursor)
{
	cursor->failed = true;
	cursor->left = 0;
	return NULL;
}

/* Advances past `size_bytes` bytes, and returns a pointer to them. */
static inline const void *cursor_bytes(struct cursor *cursor, uint64_t size_bytes)
{
	if (size_bytes > cursor->left || !cursor->at)
		return cursor_fail(cursor);
	const uint8_t *bytes = cursor->at;
	cursor->at += size_bytes;
	cursor->left -= size_bytes;
	return bytes;
}

/* Reads an unsigned integer of 1 to 8 bytes. */
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size_bytes)
{
	uint64_t value = 0;
	const void *bytes = cursor_bytes(cursor, size_bytes);
	if (bytes)
		memcpy(&value, bytes, size_bytes);
	return value;
}

/* Reads an unsigned LEB128 number. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && cursor->left; shift += 7) {
		uint8_t byte = *cursor->at++;
		cursor->left--;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

/* Reads a string that ends in NUL. The result points into the input. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
	return end ? cursor_bytes(cursor, (size_t)(end - cursor->at) + 1) : cursor_fail(cursor);
}
