#include "base/suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"

/* Longer names get no edit distance: nobody types them by hand, and the cost is quadratic in the length. */
#define TYPO_LENGTH_LIMIT 128
#define EDIT_LIMIT 3
#define NOT_NEAR SIZE_MAX

static bool is_same_letter(char left, char right)
{
	return tolower((unsigned char)left) == tolower((unsigned char)right);
}

/*
 * The number of insertions, deletions, substitutions and swaps of adjacent letters that turn one text into the other.
 */
static size_t edit_distance(const char *typed, size_t typed_length, const char *name, size_t name_length)
{
	size_t rows[3][TYPO_LENGTH_LIMIT + 1];
	for (size_t i = 0; i <= name_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
		for (size_t j = 0; j <= typed_length; j++) {
			if (!i || !j) {
				row[j] = i + j;
				continue;
			}
			row[j] = MIN(MIN(above[j], row[j - 1]) + 1,
			             above[j - 1] + !is_same_letter(name[i - 1], typed[j - 1]));
			if (i > 1 && j > 1 && is_same_letter(name[i - 1], typed[j - 2]) &&
			    is_same_letter(name[i - 2], typed[j - 1]))
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[name_length % 3][typed_length];
}

/* Lower is better, and NOT_NEAR is no match. A name that merely contains the typed text ranks after any typo. */
static size_t distance_between(const char *typed, const char *name)
{
	size_t typed_length = strlen(typed), name_length = strlen(name);
	size_t allowed = MIN(typed_length / 3, EDIT_LIMIT);
	if (typed_length <= TYPO_LENGTH_LIMIT && typed_length <= name_length + allowed &&
	    name_length <= typed_length + allowed) {
		size_t edits = edit_distance(typed, typed_length, name, name_length);
		if (edits <= allowed)
			return edits;
	}
	const char *part = typed_length ? strcasestr(name, typed) : NULL;
	return part == name || (part && typed_length >= 3) ? EDIT_LIMIT + name_length - typed_length : NOT_NEAR;
}

void suggestions_offer(struct suggestions *suggestions, const char *name)
{
	size_t distance = distance_between(suggestions->typed, name);
	size_t rank = 0;
	for (; rank < suggestions->count && suggestions->distances[rank] <= distance; rank++) {
		if (strcmp(suggestions->names[rank], name) == 0)
			return;
	}
	if (distance == NOT_NEAR || rank == SUGGESTION_LIMIT)
		return;
	suggestions->count = MIN(suggestions->count + 1, SUGGESTION_LIMIT);
	for (size_t i = suggestions->count - 1; i > rank; i--) {
		suggestions->names[i] = suggestions->names[i - 1];
		suggestions->distances[i] = suggestions->distances[i - 1];
	}
	suggestions->names[rank] = name;
	suggestions->distances[rank] = distance;
}

struct error *error_suggest(struct error *error, const struct suggestions *suggestions, const char *fallback)
{
	const char *const *names = suggestions->names;
	switch (suggestions->count) {
	case 0:
		return fallback ? error_remedy(error, "%s", fallback) : error;
	case 1:
		return error_remedy(error, "did you mean '%s'?", names[0]);
	case 2:
		return error_remedy(error, "did you mean '%s' or '%s'?", names[0], names[1]);
	default:
		return error_remedy(error, "did you mean '%s', '%s' or '%s'?", names[0], names[1], names[2]);
	}
}
