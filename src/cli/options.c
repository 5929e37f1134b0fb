#include "cli/options.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/suggest.h"
#include "base/units.h"

const char *option_choice(const struct option_spec *option, size_t index)
{
	if (option->choice_at)
		return option->choice_at(index);
	return option->choices ? option->choices[index] : NULL;
}

char *option_list_choices(const struct option_spec *option)
{
	char *list = copy_string(option_choice(option, 0));
	for (size_t i = 1; list && option_choice(option, i); i++) {
		AUTO_FREE char *start = list;
		list = format_string("%s%s%s", start, option_choice(option, i + 1) ? ", " : " or ",
		                     option_choice(option, i));
	}
	return list;
}

const char *option_value_name(const struct option_spec *option)
{
	static const char *const names[] = {
		[OPTION_TYPE_STRING] = "TEXT",    [OPTION_TYPE_STRINGS] = "TEXT",
		[OPTION_TYPE_INTEGER] = "NUMBER", [OPTION_TYPE_DURATION] = "DURATION",
		[OPTION_TYPE_SIZE] = "SIZE",      [OPTION_TYPE_PERCENT] = "PERCENT",
		[OPTION_TYPE_CHOICE] = "NAME",    [OPTION_TYPE_PIDS] = "PID[,PID]",
		[OPTION_TYPE_CUSTOM] = "VALUE",
	};
	return option->value_name ?: names[option->type];
}

static struct error *check_range(const struct option_spec *option, const char *text, uint64_t value,
                                 struct quantity (*format)(uint64_t))
{
	if (!value && option->minimum == 1)
		return error_usage("'%s' must be more than 0", text);
	if (value < option->minimum)
		return error_usage("'%s' is too small (the least is %s)", text, format(option->minimum).text);
	if (option->maximum && value > option->maximum)
		return error_usage("'%s' is too large (the most is %s)", text, format(option->maximum).text);
	return NULL;
}

static struct error *store_choice(const struct option_spec *option, const char *text, unsigned *field)
{
	struct suggestions suggestions = { .typed = text };
	for (unsigned i = 0; option_choice(option, i); i++) {
		if (strcasecmp(text, option_choice(option, i)) == 0) {
			*field = i;
			return NULL;
		}
		suggestions_offer(&suggestions, option_choice(option, i));
	}
	AUTO_FREE char *choices = option_list_choices(option);
	return error_suggest(error_usage("'%s' is not one of %s", text, choices), &suggestions, NULL);
}

static struct error *store_pid(const char *text, ARRAY(uint32_t) *pids)
{
	uint64_t pid;
	struct error *error = parse_integer(text, 1, INT32_MAX, &pid);
	if (error) {
		error_free(error);
		return error_usage("'%s' is not a process id (pidof finds one by name)", text);
	}
	FOR_EACH(known, *pids) {
		if (*known == pid)
			return NULL;
	}
	arrput(*pids, (uint32_t)pid);
	return NULL;
}

static struct error *store_pids(const char *text, ARRAY(uint32_t) *pids)
{
	static const char separators[] = ", \t\r\n";
	if (!text[strspn(text, separators)])
		return error_usage("no process id is given (is the process running?)");
	AUTO_FREE char *copy = copy_string(text);
	for (char *rest = NULL, *word = strtok_r(copy, separators, &rest); word;
	     word = strtok_r(NULL, separators, &rest))
		TRY(store_pid(word, pids));
	return NULL;
}

struct error *option_store(const struct option_spec *option, const char *text, void *settings)
{
	void *field = (char *)settings + option->offset;
	if (option->type != OPTION_TYPE_FLAG && option->type != OPTION_TYPE_PIDS && !*text)
		return error_usage("the value is empty");
	switch (option->type) {
	case OPTION_TYPE_FLAG:
		*(bool *)field = true;
		return NULL;
	case OPTION_TYPE_STRING:
		*(const char **)field = text;
		return NULL;
	case OPTION_TYPE_STRINGS:
		arrput(*(ARRAY(const char *) *)field, text);
		return NULL;
	case OPTION_TYPE_INTEGER:
		return parse_integer(text, option->minimum, option->maximum ?: UINT64_MAX, field);
	case OPTION_TYPE_DURATION:
		TRY(parse_duration(text, field));
		return check_range(option, text, *(uint64_t *)field, format_duration);
	case OPTION_TYPE_SIZE:
		TRY(parse_size(text, field));
		return check_range(option, text, *(uint64_t *)field, format_size);
	case OPTION_TYPE_PERCENT:
		return parse_percent(text, field);
	case OPTION_TYPE_CHOICE:
		return store_choice(option, text, field);
	case OPTION_TYPE_PIDS:
		return store_pids(text, field);
	default:
		return option->parse(text, field);
	}
}

void option_release(const struct option_spec *option, void *settings)
{
	if (option->type == OPTION_TYPE_STRINGS || option->type == OPTION_TYPE_PIDS)
		cleanup_array((char *)settings + option->offset);
}
