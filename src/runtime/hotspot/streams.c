#include "runtime/hotspot/streams.h"

enum {
	/* A stored byte below this value ends a number. */
	FIRST_HIGH_BYTE = 192,
	BITS_PER_BYTE = 6,
	NUMBER_LIMIT_BYTES = 5,
	/* In a line number table, this byte comes before a pair that does not fit in one byte. */
	LONG_PAIR = 0xff,
	/* Each of these flags of a field adds a number: an initial value, a generic signature, a contention group. */
	OPTIONAL_FIELD_PARTS = 1 << 0 | 1 << 2 | 1 << 4,
};

struct vm_stream vm_stream_over(const void *bytes, size_t size_bytes, unsigned version)
{
	return (struct vm_stream){ cursor_over(bytes, size_bytes), version >= 20 };
}

uint32_t vm_stream_number(struct vm_stream *stream)
{
	uint32_t sum = 0;
	for (unsigned i = 0; i < NUMBER_LIMIT_BYTES; i++) {
		uint32_t byte = (uint32_t)cursor_fixed(&stream->cursor, 1);
		if (byte < stream->bias)
			cursor_fail(&stream->cursor);
		if (stream->cursor.failed)
			return 0;
		sum += (byte - stream->bias) << (i * BITS_PER_BYTE);
		if (byte < FIRST_HIGH_BYTE)
			break;
	}
	return sum;
}

/* The result is in two's complement. */
static uint32_t read_signed_number(struct vm_stream *stream)
{
	uint32_t number = vm_stream_number(stream);
	return number >> 1 ^ -(number & 1);
}

uint32_t vm_stream_find_line(struct vm_stream table, uint32_t bytecode_index)
{
	uint32_t index = 0, line = 0, best_index = 0, best_line = 0;
	/* The entries need not be sorted. */
	for (uint32_t byte; (byte = (uint32_t)cursor_fixed(&table.cursor, 1));) {
		index += byte == LONG_PAIR ? read_signed_number(&table) : byte >> 3;
		line += byte == LONG_PAIR ? read_signed_number(&table) : byte & 7;
		if (table.cursor.failed)
			return 0;
		if (index == bytecode_index)
			return line;
		if (index < bytecode_index && index >= best_index) {
			best_index = index;
			best_line = line;
		}
	}
	return table.cursor.failed ? 0 : best_line;
}

size_t vm_stream_read_scopes(struct vm_stream scopes, uint32_t offset, struct vm_scope *chain, size_t limit)
{
	size_t count = 0;
	for (; offset; count++) {
		if (count == limit)
			return 0;
		struct vm_stream stream = scopes;
		cursor_bytes(&stream.cursor, offset);
		offset = vm_stream_number(&stream);
		chain[count].method_index = vm_stream_number(&stream);
		chain[count].bytecode_index = (int32_t)(vm_stream_number(&stream) - 1);
		if (stream.cursor.failed)
			return 0;
	}
	return count;
}

size_t vm_stream_read_fields(struct vm_stream stream, struct vm_field *fields, size_t limit)
{
	size_t declared_count = vm_stream_number(&stream), count = 0;
	/* This is the number of fields that the JVM has added, which come last. */
	vm_stream_number(&stream);
	for (; count < declared_count && count < limit; count++) {
		enum {
			NAME,
			SIGNATURE,
			OFFSET,
			ACCESS_FLAGS,
			FIELD_FLAGS,
			PART_COUNT
		};
		uint32_t parts[PART_COUNT];
		for (size_t i = 0; i < PART_COUNT; i++)
			parts[i] = vm_stream_number(&stream);
		for (int i = __builtin_popcount(parts[FIELD_FLAGS] & OPTIONAL_FIELD_PARTS); i > 0; i--)
			vm_stream_number(&stream);
		if (stream.cursor.failed)
			break;
		fields[count] = (struct vm_field){ parts[NAME], parts[OFFSET] };
	}
	return count;
}
