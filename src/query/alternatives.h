/* Collects the names that an error offers instead: those similar to what was typed, or else the first few. */
#pragma once

#include <stdbool.h>

#include "base/suggest.h"

/* The most names that a message lists. */
#define ALTERNATIVES_LIMIT 8

/* Initialize this as `{ .suggestions.typed = text }`. It borrows the names, and needs no cleanup. */
struct alternatives {
	struct suggestions suggestions;
	const char *listed[ALTERNATIVES_LIMIT];
	size_t count;
	bool has_more;
};

void alternatives_offer(struct alternatives *alternatives, const char *name);

/* Returns the listed names in quotes, as a new string. */
char *alternatives_list(const struct alternatives *alternatives);
