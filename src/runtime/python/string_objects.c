#include "runtime/python/string_objects.h"

#include "base/cleanup.h"
#include "base/cursor.h"

#define STRING_LENGTH_LIMIT 16384
/* The line table of a generated module can be this large. */
#define BYTES_LENGTH_LIMIT (16 << 20)

#define REPLACEMENT_CHARACTER 0xfffd

static bool read_data(struct runtime_host *host, uint64_t address, uint64_t length, unsigned character_bytes,
                      struct python_data *data)
{
	size_t size_bytes = length * character_bytes;
	AUTO_FREE uint8_t *bytes = allocate(size_bytes + 1, 1);
	if (size_bytes && !runtime_read(host, address, bytes, size_bytes))
		return false;
	*data = (struct python_data){ TAKE(bytes), size_bytes, character_bytes };
	return true;
}

bool python_read_string(struct runtime_host *host, const struct python_layout *layout, uint64_t address,
                        struct python_data *data)
{
	struct python_string_head head;
	if (!runtime_read(host, address + layout->string_length, &head, sizeof(head)))
		return false;
	unsigned state = head.state >> layout->string_kind_shift, kind = state & PYTHON_STRING_KIND_MASK;
	if (head.length > STRING_LENGTH_LIMIT || (kind != 1 && kind != 2 && kind != 4))
		return false;
	uint64_t characters = address + layout->string_other_data;
	/* An instance of a subclass of str keeps its characters in a separate block. */
	if (!(state & PYTHON_STRING_IS_COMPACT))
		characters = runtime_read_word(host, characters);
	else if (state & PYTHON_STRING_IS_ASCII)
		characters = address + layout->string_ascii_data;
	return read_data(host, characters, head.length, kind, data);
}

bool python_read_bytes(struct runtime_host *host, const struct python_layout *layout, uint64_t address,
                       struct python_data *data)
{
	uint64_t length;
	return runtime_read(host, address + layout->string_length, &length, sizeof(length)) &&
	       length <= BYTES_LENGTH_LIMIT && read_data(host, address + layout->bytes_data, length, 1, data);
}

uint64_t python_data_hash(const struct python_data *data)
{
	uint64_t tail[PYTHON_TAIL_WORDS] = { 0 };
	size_t tail_bytes = MIN(data->size_bytes, sizeof(tail));
	memcpy(tail, data->bytes + data->size_bytes - tail_bytes, tail_bytes);
	return python_hash_tail(data->size_bytes, tail);
}

/* Writes up to four bytes, and returns their end. */
static uint8_t *write_character(uint8_t *out, uint32_t character)
{
	bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff;
	if (is_escaped_byte || (character && character < 0x80)) {
		*out = (uint8_t)character;
		return out + 1;
	}
	if (!character || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
		character = REPLACEMENT_CHARACTER;
	unsigned following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
	*out++ = (uint8_t)(0xff80 >> following | character >> 6 * following);
	while (following--)
		*out++ = 0x80 | (character >> 6 * following & 0x3f);
	return out;
}

char *python_data_text(const struct python_data *data)
{
	/* No kind of character takes more than twice its size in UTF-8, except for a replaced NUL. */
	uint8_t *text = allocate(3 * data->size_bytes + 1, 1), *end = text;
	for (struct cursor cursor = cursor_over(data->bytes, data->size_bytes); cursor.left;)
		end = write_character(end, (uint32_t)cursor_fixed(&cursor, data->character_bytes));
	return reallocate(text, (size_t)(end - text) + 1);
}
