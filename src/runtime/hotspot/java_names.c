#include "runtime/hotspot/java_names.h"

#include <string.h>

#include "base/array.h"
#include "base/memory.h"

#define DIGITS "0123456789"

static void append(ARRAY(char) *text, const char *part, size_t length)
{
	for (size_t i = 0; i < length; i++)
		arrput(*text, part[i]);
}

static char *finish_text(ARRAY(char) *text)
{
	arrput(*text, '\0');
	return copy_string(*text);
}

/* The length of a class's name without a suffix such as `+0x00007f3c` or `/1831932724`. */
static size_t length_without_address(const char *name)
{
	const char *plus = strrchr(name, '+'), *slash = strrchr(name, '/');
	if (plus && !strncmp(plus, "+0x", 3))
		return (size_t)(plus - name);
	return slash && slash[1] && strchr(DIGITS, slash[1]) ? (size_t)(slash - name) : strlen(name);
}

bool java_class_is_hidden(const char *internal_name)
{
	return internal_name[length_without_address(internal_name)];
}

static void append_class(ARRAY(char) *text, const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++)
		arrput(*text, name[i] == '/' ? '.' : name[i]);
}

/* Appends the type that the descriptor begins with. Returns the rest of the descriptor, or NULL. */
static const char *append_type(ARRAY(char) *text, const char *descriptor)
{
	static const char LETTERS[] = "BCDFIJSZ";
	static const char *const PRIMITIVES[] = {
		"byte", "char", "double", "float", "int", "long", "short", "boolean"
	};
	size_t dimensions = strspn(descriptor, "[");
	const char *at = descriptor + dimensions, *letter = *at ? strchr(LETTERS, *at) : NULL;
	const char *last = *at == 'L' ? strchr(at, ';') : letter ? at : NULL;
	if (!last)
		return NULL;
	if (letter)
		append(text, PRIMITIVES[letter - LETTERS], strlen(PRIMITIVES[letter - LETTERS]));
	else
		append_class(text, at + 1, (size_t)(last - at - 1));
	while (dimensions--)
		append(text, "[]", 2);
	return last + 1;
}

/* The JVM numbers the classes whose names contain these texts in the order in which it generates them. */
static size_t length_without_serial(const char *name, size_t length)
{
	static const char *const STEMS[] = { "$$Lambda", "$Proxy", "/GeneratedMethodAccessor",
		                             "/GeneratedConstructorAccessor",
		                             "/GeneratedSerializationConstructorAccessor" };
	for (size_t i = 0; i < COUNT_OF(STEMS); i++) {
		const char *stem = strstr(name, STEMS[i]), *end = stem ? stem + strlen(STEMS[i]) : NULL;
		if (end && end + strspn(end, "$" DIGITS) == name + length)
			return (size_t)(end - name);
	}
	return length;
}

char *java_class_name(const char *internal_name)
{
	AUTO_ARRAY(char) text = NULL;
	if (*internal_name != '[' || !append_type(&text, internal_name))
		append_class(&text, internal_name,
		             length_without_serial(internal_name, length_without_address(internal_name)));
	return finish_text(&text);
}

char *java_parameters(const char *descriptor)
{
	if (*descriptor != '(')
		return NULL;
	AUTO_ARRAY(char) text = NULL;
	arrput(text, '(');
	for (const char *at = descriptor + 1; *at != ')';) {
		if (at > descriptor + 1)
			append(&text, ", ", 2);
		at = append_type(&text, at);
		if (!at)
			return NULL;
	}
	arrput(text, ')');
	return finish_text(&text);
}

char *java_source_path(const char *internal_name, const char *file_name)
{
	const char *slash = memrchr(internal_name, '/', length_without_address(internal_name));
	return format_string("%.*s%s", slash ? (int)(slash + 1 - internal_name) : 0, internal_name, file_name);
}

static void append_utf8(ARRAY(char) *text, uint32_t code)
{
	static const uint8_t LEADS[] = { 0, 0xc0, 0xe0, 0xf0 };
	int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	arrput(*text, (char)(LEADS[following] | code >> 6 * following));
	while (following--)
		arrput(*text, (char)(0x80 | (code >> 6 * following & 0x3f)));
}

static uint32_t utf16_unit(const uint8_t *bytes)
{
	return bytes[0] | (uint32_t)bytes[1] << 8;
}

char *java_string_text(const uint8_t *bytes, size_t size_bytes, bool is_utf16)
{
	enum {
		HIGH_SURROGATE = 0xd800,
		LOW_SURROGATE = 0xdc00,
		SURROGATE_COUNT = 0x400,
		REPLACEMENT = 0xfffd
	};
	AUTO_ARRAY(char) text = NULL;
	for (size_t i = 0; i + is_utf16 < size_bytes; i += 1u + is_utf16) {
		uint32_t code = is_utf16 ? utf16_unit(bytes + i) : bytes[i];
		uint32_t low = is_utf16 && i + 3 < size_bytes ? utf16_unit(bytes + i + 2) - LOW_SURROGATE : UINT32_MAX;
		if (code - HIGH_SURROGATE < SURROGATE_COUNT && low < SURROGATE_COUNT) {
			code = 0x10000 + (code - HIGH_SURROGATE) * SURROGATE_COUNT + low;
			i += 2;
		}
		append_utf8(&text, code - HIGH_SURROGATE < 2 * SURROGATE_COUNT || !code ? REPLACEMENT : code);
	}
	return finish_text(&text);
}
