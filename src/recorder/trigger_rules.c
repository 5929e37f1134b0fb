#include "recorder/trigger_rules.h"

#include <ctype.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/units.h"
#include "model/name_match.h"
#include "query/span.h"

/* The most names that the user may give. */
#define TYPED_LIMIT 32767

/*
 * A target can create any number of names. Once this many have been selected, further spans go by the name that the
 * user typed. With those, the numbers of the selected triggers still fit into 16 bits.
 */
#define SELECTED_NAME_LIMIT 4096

static struct trigger *find_typed(struct trigger_rules *rules, const char *span)
{
	FOR_EACH(rule, rules->typed)
		if (strcmp(rule->span, span) == 0)
			return rule;
	return NULL;
}

struct error *trigger_rules_add(struct trigger_rules *rules, const char *text)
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
	struct trigger *existing = find_typed(rules, span);
	if (existing) {
		existing->limit_ns = MIN(existing->limit_ns, limit_ns);
		return NULL;
	}
	if (arrlen(rules->typed) == TYPED_LIMIT)
		return error_usage("--trigger can be given for at most %s span names", format_count(TYPED_LIMIT).text);
	struct trigger rule = { .span = TAKE(span), .limit_ns = limit_ns };
	arrput(rules->typed, rule);
	return NULL;
}

static void free_triggers(ARRAY(struct trigger) triggers)
{
	FOR_EACH(trigger, triggers)
		free(trigger->span);
	arrfree(triggers);
}

void trigger_rules_deinit(struct trigger_rules *rules)
{
	free_triggers(rules->typed);
	free_triggers(rules->selected);
	arrfree(rules->sites);
}

static uint16_t find_selected(const struct trigger_rules *rules, const char *span, uint64_t limit_ns)
{
	FOR_EACH(trigger, rules->selected)
		if (trigger->limit_ns == limit_ns && strcmp(trigger->span, span) == 0)
			return (uint16_t)(trigger - rules->selected + 1);
	return 0;
}

static uint16_t select_name(struct trigger_rules *rules, const struct trigger *rule, const char *span)
{
	if (arrlen(rules->selected) >= SELECTED_NAME_LIMIT && !find_selected(rules, span, rule->limit_ns))
		span = rule->span;
	uint16_t number = find_selected(rules, span, rule->limit_ns);
	if (number)
		return number;
	struct trigger trigger = { copy_string(span), rule->limit_ns, true };
	arrput(rules->selected, trigger);
	return (uint16_t)arrlen(rules->selected);
}

static uint16_t select_site(struct trigger_rules *rules, const struct catalog *catalog, site_id id)
{
	const struct trigger *strictest = NULL;
	FOR_EACH(rule, rules->typed) {
		if (!site_matches(catalog, id, rule->span))
			continue;
		rule->has_matched = true;
		if (!strictest || rule->limit_ns < strictest->limit_ns)
			strictest = rule;
	}
	if (!strictest)
		return 0;
	/* A rule with parameters or a file name tells apart functions that share the site's name, so it says more. */
	const char *name = catalog_string(catalog, catalog_site(catalog, id)->name);
	return select_name(rules, strictest, strchr(strictest->span, '(') ? strictest->span : name);
}

static uint16_t select_frames(struct trigger_rules *rules)
{
	struct trigger *rule = find_typed(rules, FRAME_SPAN_NAME);
	if (!rule)
		return 0;
	rule->has_matched = true;
	return select_name(rules, rule, FRAME_SPAN_NAME);
}

static uint32_t hash_site(const struct catalog *catalog, site_id id)
{
	const struct site *site = catalog_site(catalog, id);
	uint64_t parts[] = { hash_string(catalog_string(catalog, site->name)),
		             hash_string(catalog_string(catalog, site->details.long_name)),
		             hash_string(catalog_string(catalog, site->file)), site->line };
	return (uint32_t)hash_bytes(parts, sizeof(parts), 0) ?: 1;
}

struct translated_site trigger_rules_translate(struct trigger_rules *rules, const struct catalog *catalog,
                                               const struct event *event)
{
	while (arrlenu(rules->sites) <= event->site)
		arrput(rules->sites, (struct translated_site){ 0 });
	struct translated_site *site = &rules->sites[event->site];
	if (event->site && !site->hash)
		site->hash = hash_site(catalog, event->site);
	if (event->kind == EVENT_FRAME) {
		rules->frame_trigger_number = rules->frame_trigger_number ?: select_frames(rules);
		return (struct translated_site){ site->hash, rules->frame_trigger_number, true };
	}
	if (!event->site ||
	    (event->kind != EVENT_SPAN_BEGIN && event->kind != EVENT_ASYNC_BEGIN && event->kind != EVENT_SPAN_END))
		return (struct translated_site){ .hash = site->hash };
	if (!site->is_looked_up)
		site->trigger_number = select_site(rules, catalog, event->site);
	site->is_looked_up = true;
	return *site;
}

void trigger_rules_forget_sites(struct trigger_rules *rules)
{
	ARRAY_CLEAR(rules->sites);
}
