/* Lists of shell patterns, in which `*` also matches a slash. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

#define PATTERNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The list ends in NULL. */
static inline bool matches_any(const char *text, const char *const *patterns)
{
	for (; *patterns; patterns++) {
		if (fnmatch(*patterns, text, 0) == 0)
			return true;
	}
	return false;
}
