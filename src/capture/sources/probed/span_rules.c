#include "capture/sources/probed/span_rules.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "binary/elf/usdt.h"
#include "model/event.h"

#define ELLIPSIS "…"

_Static_assert(TAG_PART_BYTES == EVENT_TEXT_LIMIT + 1, "the programs read enough to tell that a tag is too long");

static const struct span_rule RUNTIME_RULES[] = {
	{ "python gc", "python:gc__start", "python:gc__done", TAG_GENERATION, 0, 0 },
	{ "python import", "python:import__find__load__start", "python:import__find__load__done", TAG_TEXT, 0, 0 },
	{ "jvm gc", "hotspot:gc__begin", "hotspot:gc__end", TAG_FULL_OR_PARTIAL, 0, 0 },
	{ "jvm compile", "hotspot:method__compile__begin", "hotspot:method__compile__end", TAG_JAVA_METHOD, 2, 3 },
	{ "jvm monitor", "hotspot:monitor__contended__enter", "hotspot:monitor__contended__entered", TAG_JAVA_CLASS, 2,
	  3 },
};

void span_rules_add_runtimes(ARRAY(struct span_rule) *rules)
{
	for (size_t i = 0; i < COUNT_OF(RUNTIME_RULES); i++)
		arrput(*rules, RUNTIME_RULES[i]);
}

/* Returns the next field of `*rest`, without surrounding spaces, or NULL if there is none. */
static char *take_field(char **rest, const char *separator)
{
	char *field = strsep(rest, separator);
	if (!field)
		return NULL;
	field += strspn(field, " \t");
	for (char *end = field + strlen(field); end > field && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return field;
}

static bool copy_field(char to[256], const char *field)
{
	return field && *field && snprintf(to, 256, "%s", field) < 256;
}

static bool is_probe_name(const char *text)
{
	const char *colon = strchr(text, ':');
	return colon && colon > text && colon[1] && !strchr(colon + 1, ':') && !strchr(text, '|');
}

static bool copy_probe(char to[256], const char *field)
{
	return field && is_probe_name(field) && copy_field(to, field);
}

/* Copies one or more probes that are separated by `|`, without the spaces around them. */
static bool copy_alternatives(char to[256], char *field)
{
	int length = 0;
	for (const char *probe; (probe = take_field(&field, "|"));) {
		length += snprintf(to + length, 256 - length, "%s%s", length ? "|" : "", probe);
		if (!is_probe_name(probe) || length >= 256)
			return false;
	}
	return length > 0;
}

static bool parse_argument(const char *text, unsigned *number)
{
	if (strncmp(text, "arg", strlen("arg")) != 0 || !isdigit((unsigned char)text[strlen("arg")]))
		return false;
	char *end;
	unsigned long value = strtoul(text + strlen("arg"), &end, 10);
	*number = (unsigned)value;
	return !*end && value < USDT_ARGUMENT_LIMIT;
}

static bool parse_tag(char *text, struct span_rule *rule)
{
	if (strcmp(take_field(&text, "="), "tag") != 0 || !text)
		return false;
	const char *value = take_field(&text, ":"), *kind = take_field(&text, "");
	if (strcmp(value, "none") == 0) {
		rule->tag = TAG_NONE;
		return !kind;
	}
	rule->tag = !kind ? TAG_TEXT : strcmp(kind, "int") == 0 ? TAG_INTEGER : TAG_COUNTED_TEXT;
	return parse_argument(value, &rule->argument) &&
	       (rule->tag != TAG_COUNTED_TEXT || parse_argument(kind, &rule->length_argument));
}

struct error *span_rule_parse(const char *text, struct span_rule *rule)
{
	*rule = (struct span_rule){ .tag = TAG_TEXT_IF_ANY };
	AUTO_FREE char *copy = copy_string(text);
	char *rest = copy;
	if (!copy_field(rule->name, take_field(&rest, "=")) || !copy_probe(rule->begin, take_field(&rest, ",")) ||
	    !copy_alternatives(rule->end, take_field(&rest, ",")))
		return error_usage("--span-usdt: '%s' is not NAME=PROVIDER:BEGIN,PROVIDER:END (such as "
		                   "query=postgresql:query__start,postgresql:query__done)",
		                   text);
	if (rest && !parse_tag(rest, rule))
		return error_usage(
			"--span-usdt: '%s' has something after its probes that is no tag (write tag=argN for "
			"text, tag=argN:argM for text and its length, tag=argN:int or tag=none; arg0 to arg%d)",
			text, USDT_ARGUMENT_LIMIT - 1);
	return NULL;
}

/* Compares the first of the alternatives in `wanted` with a "PROVIDER:NAME". */
static bool first_probe_matches(const char *wanted, const char *full_name)
{
	const char *at = full_name;
	for (; *wanted && *wanted != '|'; wanted++, at++) {
		if (*wanted == '-' && strncmp(at, "__", 2) == 0)
			at++;
		else if (*wanted != *at)
			return false;
	}
	return !*at;
}

static const char *next_alternative(const char *wanted)
{
	const char *bar = strchr(wanted, '|');
	return bar ? bar + 1 : NULL;
}

bool span_rule_matches_probe(const char *wanted, const char *provider, const char *name)
{
	AUTO_FREE char *full_name = format_string("%s:%s", provider, name);
	while (wanted && !first_probe_matches(wanted, full_name))
		wanted = next_alternative(wanted);
	return wanted;
}

char *span_rule_missing_probe(const char *wanted, ARRAY(char *const) full_names)
{
	for (; wanted; wanted = next_alternative(wanted)) {
		bool is_found = false;
		FOR_EACH(full_name, full_names)
			is_found |= first_probe_matches(wanted, *full_name);
		if (!is_found)
			return format_string("%.*s", (int)strcspn(wanted, "|"), wanted);
	}
	return NULL;
}

const char *span_rule_caveat(const struct span_rule *rule)
{
	if (!span_rule_matches_probe(rule->begin, "postgresql", "query__start"))
		return NULL;
	return "PostgreSQL fires query__start only for the simple query protocol, so prepared statements and queries "
	       "with parameters get no span (to cover them, use --span-usdt 'transaction=postgresql:transaction__start,"
	       "postgresql:transaction__commit|postgresql:transaction__abort')";
}

static struct error *locate_argument(const char *arguments, unsigned number, struct probe_operand *operand)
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

static bool is_counted(enum tag_form tag)
{
	return tag == TAG_COUNTED_TEXT || tag == TAG_JAVA_CLASS || tag == TAG_JAVA_METHOD;
}

struct error *span_rule_locate_tag(const struct span_rule *rule, const char *arguments, struct probe_site *site)
{
	if (rule->tag == TAG_TEXT_IF_ANY) {
		struct probe_operand first = { 0 };
		error_free(locate_argument(arguments, 0, &first));
		site->parts[0].is_text = first.size_bytes == sizeof(void *) && !first.is_signed;
		if (site->parts[0].is_text)
			site->parts[0].value = first;
		return NULL;
	}
	unsigned part_count = rule->tag == TAG_NONE ? 0 : rule->tag == TAG_JAVA_METHOD ? 2 : 1;
	for (unsigned i = 0; i < part_count; i++) {
		site->parts[i].is_text = rule->tag == TAG_TEXT || is_counted(rule->tag);
		TRY(locate_argument(arguments, rule->argument + 2 * i, &site->parts[i].value));
		if (is_counted(rule->tag))
			TRY(locate_argument(arguments, rule->length_argument + 2 * i, &site->parts[i].length));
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

static char *untruncated_tag(const struct span_rule *rule, const struct tagged_span_record *record)
{
	const struct tag_part *part = &record->parts[0];
	switch (rule->tag) {
	case TAG_TEXT_IF_ANY:
		return looks_like_text(part) ? text_of_part(part) : NULL;
	case TAG_INTEGER:
		return format_string("%lld", part->value);
	case TAG_GENERATION:
		return format_string("generation %lld", part->value);
	case TAG_FULL_OR_PARTIAL:
		return copy_string(part->value ? "full" : "partial");
	case TAG_JAVA_CLASS:
	case TAG_JAVA_METHOD:
		return java_name(record, rule->tag == TAG_JAVA_METHOD);
	default:
		return text_of_part(part);
	}
}

char *span_rule_make_tag(const struct span_rule *rule, const struct tagged_span_record *record, size_t size_bytes)
{
	char *tag = size_bytes > sizeof(record->span) ? untruncated_tag(rule, record) : NULL;
	if (tag && strlen(tag) > EVENT_TEXT_LIMIT)
		memcpy(tag + text_truncated_length(tag, strlen(tag), EVENT_TEXT_LIMIT - strlen(ELLIPSIS)), ELLIPSIS,
		       sizeof(ELLIPSIS));
	return tag;
}
