/* Which of many address ranges holds an address. Ranges may nest. */
#pragma once

#include <stdint.h>

#include "base/array.h"

struct range {
	uint64_t start;
	uint64_t end;
	/* The caller's, usually an index. */
	uint32_t value;
	/* Private: how far back the nearest range lies that is still open at `start`, or 0. */
	uint32_t enclosing;
};

/* Appends to an array for arrfree(), unless the range is empty. */
void ranges_add(ARRAY(struct range) *ranges, uint64_t start, uint64_t end, uint32_t value);

/* Call it once, between the last addition and the first search. */
void ranges_sort(ARRAY(struct range) ranges);

/* The innermost range, and of equal ones that with the highest value. NULL if there is none. */
const struct range *ranges_find(ARRAY(const struct range) ranges, uint64_t address);

/* The last range that starts at or before the address, whether or not it reaches it. */
const struct range *ranges_find_before(ARRAY(const struct range) ranges, uint64_t address);
