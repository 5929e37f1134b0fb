#include "recorder/trigger_rules.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/units.h"

uint16_t trigger_rules_find(ARRAY(const struct trigger) rules, const char *span)
{
	FOR_EACH(rule, rules)
		if (strcmp(rule->span, span) == 0)
			return (uint16_t)(rule - rules + 1);
	return 0;
}

struct error *trigger_rules_add(ARRAY(struct trigger) *rules, const char *text)
{
	/* The last '>' is the separator, because the name of a C++ function may contain others. */
	const char *sign = strrchr(text, '>'), *name = text, *name_end = sign ? sign : text;
	while (name < name_end && isspace((unsigned char)*name))
		name++;
	while (name < name_end && isspace((unsigned char)name_end[-1]))
		name_end--;
	if (name == name_end)
		return error_usage("--trigger '%s' is not SPAN>DURATION (write it in quotes, as in 'request>50ms')",
		                   text);
	uint64_t limit_ns;
	bool or_equal = sign[1] == '=';
	TRY(error_prefix(parse_duration(sign + 1 + or_equal, &limit_ns), "--trigger '%s'", text));
	limit_ns -= or_equal && limit_ns;

	AUTO_FREE char *span = format_string("%.*s", (int)(name_end - name), name);
	uint16_t number = trigger_rules_find(*rules, span);
	if (number) {
		struct trigger *existing = &(*rules)[number - 1];
		existing->limit_ns = MIN(existing->limit_ns, limit_ns);
		return NULL;
	}
	if (arrlen(*rules) == UINT16_MAX)
		return error_usage("--trigger can be given for at most %s span names", format_count(UINT16_MAX).text);
	struct trigger rule = { .span = TAKE(span), .limit_ns = limit_ns };
	arrput(*rules, rule);
	return NULL;
}

void trigger_rules_free(ARRAY(struct trigger) rules)
{
	FOR_EACH(rule, rules)
		free(rule->span);
	arrfree(rules);
}
