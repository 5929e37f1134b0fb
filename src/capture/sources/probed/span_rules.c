#include "capture/sources/probed/span_rules.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "capture/sources/probed/v8_probes.h"

static const struct span_rule RUNTIME_RULES[] = {
	{ "python gc", "python:gc__start", "python:gc__done", { TAG_GENERATION, 0, 0 } },
	{ "python import", "python:import__find__load__start", "python:import__find__load__done", { TAG_TEXT, 0, 0 } },
	{ "jvm gc", "hotspot:gc__begin", "hotspot:gc__end", { TAG_FULL_OR_PARTIAL, 0, 0 } },
	{ "jvm compile", "hotspot:method__compile__begin", "hotspot:method__compile__end", { TAG_JAVA_METHOD, 2, 3 } },
	{ "jvm monitor",
	  "hotspot:monitor__contended__enter",
	  "hotspot:monitor__contended__entered",
	  { TAG_JAVA_CLASS, 2, 3 } },
	{ "node gc", V8_PROVIDER ":" V8_GC_BEGIN, V8_PROVIDER ":" V8_GC_END, { TAG_V8_COLLECTOR, 0, 0 } },
};

void span_rules_add_runtimes(ARRAY(struct span_rule) *rules)
{
	for (size_t i = 0; i < COUNT_OF(RUNTIME_RULES); i++)
		arrput(*rules, RUNTIME_RULES[i]);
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
	for (const char *probe; (probe = take_rule_field(&field, "|"));) {
		length += snprintf(to + length, 256 - length, "%s%s", length ? "|" : "", probe);
		if (!is_probe_name(probe) || length >= 256)
			return false;
	}
	return length > 0;
}

struct error *span_rule_parse(const char *text, struct span_rule *rule)
{
	*rule = (struct span_rule){ .tag.form = TAG_TEXT_IF_ANY };
	AUTO_FREE char *copy = copy_string(text);
	char *rest = copy;
	if (!copy_field(rule->name, take_rule_field(&rest, "=")) ||
	    !copy_probe(rule->begin, take_rule_field(&rest, ",")) ||
	    !copy_alternatives(rule->end, take_rule_field(&rest, ",")))
		return error_usage("--span-usdt: '%s' is not NAME=PROVIDER:BEGIN,PROVIDER:END (such as "
		                   "query=postgresql:query__start,postgresql:query__done)",
		                   text);
	if (rest && !tag_rule_parse(rest, &rule->tag))
		return error_usage("--span-usdt: '%s' has something after its probes that is no tag (" TAG_SYNTAX ")",
		                   text);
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
