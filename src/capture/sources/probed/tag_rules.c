#include "capture/sources/probed/tag_rules.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"
#include "binary/elf/usdt_argument.h"
#include "model/event.h"

#define ELLIPSIS "…"

_Static_assert(TAG_PART_BYTES == EVENT_TEXT_LIMIT + 1, "the programs read enough to tell that a tag is too long");
_Static_assert(USDT_ARGUMENT_LIMIT == 12, "TAG_SYNTAX names the last argument");

char *take_rule_field(char **rest, const char *separator)
{
	char *field = strsep(rest, separator);
	if (!field)
		return NULL;
	field += strspn(field, " \t");
	for (char *end = field + strlen(field); end > field && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return field;
}

bool parse_argument_number(const char *text, unsigned *number)
{
	if (strncmp(text, "arg", strlen("arg")) != 0 || !isdigit((unsigned char)text[strlen("arg")]))
		return false;
	char *end;
	unsigned long value = strtoul(text + strlen("arg"), &end, 10);
	*number = (unsigned)value;
	return !*end && value < USDT_ARGUMENT_LIMIT;
}

bool tag_rule_parse(char *text, struct tag_rule *rule)
{
	if (strcmp(take_rule_field(&text, "="), "tag") != 0 || !text)
		return false;
	const char *value = take_rule_field(&text, ":"), *kind = take_rule_field(&text, "");
	if (strcmp(value, "none") == 0) {
		rule->form = TAG_NONE;
		return !kind;
	}
	rule->form = !kind                        ? TAG_TEXT
	             : strcmp(kind, "int") == 0   ? TAG_INTEGER
	             : strcmp(kind, "int32") == 0 ? TAG_INTEGER_32
	                                          : TAG_COUNTED_TEXT;
	return parse_argument_number(value, &rule->argument) &&
	       (rule->form != TAG_COUNTED_TEXT || parse_argument_number(kind, &rule->length_argument));
}

struct error *locate_argument(const char *arguments, unsigned number, struct probe_operand *operand)
{
	struct usdt_argument argument;
	TRY(usdt_parse_argument(arguments, number, USDT_THIS_MACHINE, &argument));
	*operand = (struct probe_operand){ .offset = argument.offset,
		                           .is_in_register = argument.operand == USDT_REGISTER,
		                           .is_in_memory = argument.operand == USDT_MEMORY,
		                           .size_bytes = argument.size_bytes,
		                           .is_signed = argument.is_signed,
		                           .base = argument.base,
		                           .index = argument.index,
		                           .scale = argument.scale };
	return NULL;
}

static bool is_counted(enum tag_form form)
{
	return form == TAG_COUNTED_TEXT || form == TAG_JAVA_CLASS || form == TAG_JAVA_METHOD;
}

struct error *tag_rule_locate(const struct tag_rule *rule, const char *arguments, struct tag_location *parts)
{
	if (rule->form == TAG_TEXT_IF_ANY) {
		struct probe_operand first = { 0 };
		error_free(locate_argument(arguments, 0, &first));
		parts[0].is_text = first.size_bytes == sizeof(void *) && !first.is_signed;
		if (parts[0].is_text)
			parts[0].value = first;
		return NULL;
	}
	unsigned part_count = rule->form == TAG_NONE ? 0 : rule->form == TAG_JAVA_METHOD ? 2 : 1;
	for (unsigned i = 0; i < part_count; i++) {
		parts[i].is_text = rule->form == TAG_TEXT || is_counted(rule->form);
		TRY(locate_argument(arguments, rule->argument + 2 * i, &parts[i].value));
		if (is_counted(rule->form))
			TRY(locate_argument(arguments, rule->length_argument + 2 * i, &parts[i].length));
	}
	return NULL;
}

/*
 * Guesses whether the bytes behind a pointer are text. Other data usually has control characters, or is a few
 * unprintable bytes of another pointer.
 */
static bool looks_like_text(const struct tag_part *part)
{
	for (int64_t i = 0; i < part->length; i++)
		if (iscntrl((unsigned char)part->text[i]) && !isspace((unsigned char)part->text[i]))
			return false;
	bool is_ascii = true;
	for (int64_t i = 0; i < part->length; i++)
		is_ascii &= isascii(part->text[i]) != 0;
	return part->length > (int64_t)sizeof(void *) ||
	       (part->length > 0 && (is_ascii || text_is_printable(part->text, part->length)));
}

static char *text_of_part(const struct tag_part *part)
{
	return part->length < 0 ? copy_string(UNREADABLE_TAG) : format_string("%.*s", (int)part->length, part->text);
}

static char *java_name(const struct tagged_span_record *record, bool has_method)
{
	AUTO_FREE char *class = text_of_part(&record->parts[0]);
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';
	AUTO_FREE char *method = has_method ? text_of_part(&record->parts[1]) : NULL;
	return method ? format_string("%s.%s", class, method) : TAKE(class);
}

static char *v8_collector_name(int32_t collector)
{
	static const char *const NAMES[] = { "scavenge", "mark-compact", "minor mark-sweep" };
	return (uint32_t)collector < COUNT_OF(NAMES) ? copy_string(NAMES[collector])
	                                             : format_string("collector %d", collector);
}

static char *untruncated_tag(const struct tag_rule *rule, const struct tagged_span_record *record)
{
	const struct tag_part *part = &record->parts[0];
	switch (rule->form) {
	case TAG_TEXT_IF_ANY:
		return looks_like_text(part) ? text_of_part(part) : NULL;
	case TAG_INTEGER:
		return format_string("%lld", part->value);
	case TAG_INTEGER_32:
		return format_string("%d", (int32_t)part->value);
	case TAG_GENERATION:
		return format_string("generation %lld", part->value);
	case TAG_FULL_OR_PARTIAL:
		return copy_string(part->value ? "full" : "partial");
	case TAG_V8_COLLECTOR:
		return v8_collector_name((int32_t)part->value);
	case TAG_JAVA_CLASS:
	case TAG_JAVA_METHOD:
		return java_name(record, rule->form == TAG_JAVA_METHOD);
	default:
		return text_of_part(part);
	}
}

char *tag_rule_make_tag(const struct tag_rule *rule, const struct tagged_span_record *record, size_t size_bytes)
{
	char *tag = size_bytes > sizeof(record->span) ? untruncated_tag(rule, record) : NULL;
	if (tag && strlen(tag) > EVENT_TEXT_LIMIT)
		memcpy(tag + text_truncated_length(tag, strlen(tag), EVENT_TEXT_LIMIT - strlen(ELLIPSIS)), ELLIPSIS,
		       sizeof(ELLIPSIS));
	return tag;
}
