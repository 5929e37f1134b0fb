#include "query/alternatives.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"

void alternatives_offer(struct alternatives *alternatives, const char *name)
{
	for (size_t i = 0; i < alternatives->count; i++) {
		if (!strcmp(alternatives->listed[i], name))
			return;
	}
	if (alternatives->count < ALTERNATIVES_LIMIT)
		alternatives->listed[alternatives->count++] = name;
	else
		alternatives->has_more = true;
	suggestions_offer(&alternatives->suggestions, name);
}

char *alternatives_list(const struct alternatives *alternatives)
{
	AUTO_FREE char *list = copy_string("");
	for (size_t i = 0; i < alternatives->count; i++) {
		AUTO_FREE char *shorter = list;
		list = format_string("%s%s'%s'", shorter, i ? ", " : "", alternatives->listed[i]);
	}
	return format_string("%s%s", list, alternatives->has_more ? " and more" : "");
}
