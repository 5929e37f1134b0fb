#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

#include "base/memory.h"

/* The size of the character that `bytes` starts with, or 0 if the first byte must be escaped. */
static size_t printable_character_size(const char *bytes, size_t length)
{
	if (bytes[0] >= ' ' && bytes[0] <= '~')
		return 1;
	ucs4_t character;
	int size = u8_mbtoucr(&character, (const uint8_t *)bytes, length);
	if (size < 0 || uc_is_cntrl(character) || uc_is_property_bidi_control(character) ||
	    uc_is_property_not_a_character(character))
		return 0;
	return (size_t)size;
}

static char *write_escape(char *out, unsigned char byte)
{
	switch (byte) {
	case '\n':
		return stpcpy(out, "\\n");
	case '\r':
		return stpcpy(out, "\\r");
	case '\t':
		return stpcpy(out, "\\t");
	default:
		return out + sprintf(out, "\\x%02x", byte);
	}
}

char *text_printable(const char *bytes, size_t length)
{
	char *text = allocate(length + 1, strlen("\\xNN"));
	char *out = text;
	for (size_t at = 0; at < length;) {
		size_t size = printable_character_size(bytes + at, length - at);
		out = size ? mempcpy(out, bytes + at, size) : write_escape(out, (unsigned char)bytes[at]);
		at += MAX(size, 1);
	}
	return reallocate(text, (size_t)(out - text) + 1);
}

bool text_is_printable(const char *bytes, size_t length)
{
	for (size_t at = 0, size; at < length; at += size) {
		size = printable_character_size(bytes + at, length - at);
		if (!size)
			return false;
	}
	return true;
}

size_t text_truncated_length(const char *bytes, size_t length, size_t limit)
{
	if (length <= limit)
		return length;
	size_t kept = limit;
	while (kept > 0 && limit - kept < 3 && (bytes[kept] & 0xc0) == 0x80)
		kept--;
	return kept;
}

char *text_shell_word(const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
	if (*text && !text[strspn(text, plain)])
		return copy_string(text);
	char *word = allocate(strlen(text) + 1, strlen("'\\''"));
	char *out = stpcpy(word, "'");
	for (; *text; text++)
		out = *text == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, text, 1);
	stpcpy(out, "'");
	return word;
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}
