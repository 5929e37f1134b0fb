#include "query/instance_filter.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"
#include "base/units.h"

bool instance_filter_is_set(const struct instance_filter *filter)
{
	return filter->tag || filter->longer_than_ns;
}

struct instance_filter instance_filter_without_length(const struct instance_filter *filter)
{
	struct instance_filter rest = *filter;
	rest.longer_than_ns = 0;
	return rest;
}

static bool matches_tag(const struct instance_filter *filter, const char *tag)
{
	if (!tag)
		return false;
	return filter->is_tag_literal ? !strcmp(filter->tag, tag) : !fnmatch(filter->tag, tag, 0);
}

bool instance_filter_matches(const struct instance_filter *filter, const struct span *span)
{
	if (filter->longer_than_ns &&
	    (!span_has_length(span) || span_selected_length_ns(span) <= filter->longer_than_ns))
		return false;
	return !filter->tag || matches_tag(filter, span->tag);
}

char *instance_filter_describe(const struct instance_filter *filter)
{
	struct quantity length = format_duration(filter->longer_than_ns);
	if (!filter->tag)
		return format_string("longer than %s", length.text);
	if (!filter->longer_than_ns)
		return format_string("tagged '%s'", filter->tag);
	return format_string("tagged '%s' and longer than %s", filter->tag, length.text);
}
