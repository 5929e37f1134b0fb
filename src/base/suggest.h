/*
 * "Did you mean" suggestions for a name that does not exist. Call suggestions_offer() with every name that does exist,
 * and then error_suggest().
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define SUGGESTION_LIMIT 3

/* Initialize this as `{ .typed = text }`. It needs no cleanup. */
struct suggestions {
	const char *typed;
	/* The best matches so far, best first. The strings still belong to the caller. */
	const char *names[SUGGESTION_LIMIT];
	size_t distances[SUGGESTION_LIMIT];
	size_t count;
};

/*
 * Keeps `name` if it is among the best matches. A name matches if it is within a small edit distance of the typed text,
 * or contains that text. Case is ignored.
 */
void suggestions_offer(struct suggestions *suggestions, const char *name);

/*
 * Appends "(did you mean 'a' or 'b'?)" to the error's message, and returns the error. If no name matched, appends
 * `fallback` as the remedy instead, unless `fallback` is NULL.
 */
struct error *error_suggest(struct error *error, const struct suggestions *suggestions, const char *fallback);
