/*
 * Finds which of many address ranges contains an address. The ranges may nest. Fill an array with ranges_add(), call
 * ranges_sort(), and then search it. The caller frees the array.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"

struct range {
	uint64_t start;
	/* The first address after the range. */
	uint64_t end;
	/* Chosen by the caller. It is usually an index into another array. */
	uint32_t value;
	/* Private. How many elements earlier the nearest range that contains `start` is, or 0 if none does. */
	uint32_t enclosing;
};

/* Appends a range, unless it is empty. */
void ranges_add(ARRAY(struct range) *ranges, uint64_t start, uint64_t end, uint32_t value);

/* Prepares the array for searching. Call it once, after the last addition. */
void ranges_sort(ARRAY(struct range) ranges);

/* The innermost range that contains the address, or NULL. Among equal ranges, the highest value wins. */
const struct range *ranges_find(ARRAY(const struct range) ranges, uint64_t address);

/* The last range that starts at or before the address, even if it ends before the address. NULL if there is none. */
const struct range *ranges_find_before(ARRAY(const struct range) ranges, uint64_t address);
