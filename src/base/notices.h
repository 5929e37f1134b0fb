/*
 * A list of messages for the user, such as the notices of a recording. Each distinct text is kept once, in the order of
 * first occurrence. Targets and recordings can cause any number of messages, so the list is bounded. It is not
 * thread-safe.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"

#define NOTICES_DEFAULT_LIMIT 500

/* A struct of all zeros is an empty list. */
struct notices {
	ARRAY(char *) lines;
	/*
	 * The maximum number of lines, or 0 for the default. The last line of a full list says that further notices
	 * were left out.
	 */
	size_t limit;
};

/* Returns the line that was added, or NULL if the list already has that text or is full. */
PRINTF_LIKE(2) const char *notices_add(struct notices *notices, const char *format, ...);

/* Adds each line of `lines`. */
void notices_add_all(struct notices *notices, ARRAY(char *const) lines);

/* Adds each line of `from` to `to`, and empties `from`. */
void notices_move(struct notices *to, struct notices *from);

/* Frees the lines, and leaves the list empty and usable. */
void notices_clear(struct notices *notices);
