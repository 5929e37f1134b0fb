#include "recorder/firing.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static uint64_t length_of(const struct slow_span *span)
{
	return span->end_ns - span->start_ns;
}

void firing_add(struct firing *firing, const char *name, struct slow_span span, bool is_repeat)
{
	*(char *)mempcpy(span.name, name, text_truncated_length(name, strlen(name), sizeof(span.name) - 1)) = '\0';
	firing_merge(firing, &(struct firing){ 1, is_repeat, span, span.start_ns });
}

void firing_merge(struct firing *firing, const struct firing *later)
{
	if (!later->count)
		return;
	if (!firing->count || length_of(&later->longest) > length_of(&firing->longest))
		firing->longest = later->longest;
	firing->earliest_ns = firing->count ? MIN(firing->earliest_ns, later->earliest_ns) : later->earliest_ns;
	firing->count += later->count;
	firing->repeat_count += later->repeat_count;
}
