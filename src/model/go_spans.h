/* The spans that `record --runtime-spans` makes of the pauses in which Go's runtime stops all goroutines. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define GO_COLLECTION_SPAN_NAME "go gc"
#define GO_OTHER_PAUSE_SPAN_NAME "go stop the world"

/* Every Go program has these spans, so they say less about what the user wants explained than any other. */
static inline bool is_go_pause_span(const char *name)
{
	return !strcmp(name, GO_COLLECTION_SPAN_NAME) || !strcmp(name, GO_OTHER_PAUSE_SPAN_NAME);
}
