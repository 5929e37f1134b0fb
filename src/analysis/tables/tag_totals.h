/* Sums the count and time of span instances by tag, in bounded memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "query/lower_bounds.h"

/*
 * When there are more distinct tags than this, the half with the least total time is dropped. The heavy tags stay, but
 * one that was dropped and came again is undercounted.
 */
#define TAG_LIMIT 50000

struct tag_total {
	/* A number that the caller chooses, such as a row of its table. Equal tags with different owners stay apart. */
	uint32_t owner;
	char *tag;
	uint64_t count;
	uint64_t total_ns;
	uint64_t max_ns;
	/* The longest instance lasted at least `max_ns`. */
	bool is_max_lower_bound;
};

struct tag_totals;

struct tag_totals *tag_totals_create(void);
void tag_totals_add(struct tag_totals *totals, uint32_t owner, const char *tag, struct known_length length);

/*
 * Frees `totals`, and returns its tags with the largest total time first. The caller frees the array and each tag.
 * `*forgot_some` tells whether TAG_LIMIT was exceeded.
 */
ARRAY(struct tag_total) tag_totals_finish(struct tag_totals *totals, bool *forgot_some);
