/* Count and time for each tag of each span, in bounded memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* Past this many different tags the lighter half is forgotten, so the heavy ones stay and may be undercounted. */
#define TAG_LIMIT 50000

struct tag_total {
	/* What the tag belongs to, as the caller numbers it. */
	uint32_t owner;
	char *tag;
	uint64_t count;
	uint64_t total_ns;
	uint64_t max_ns;
};

struct tag_totals;

struct tag_totals *tag_totals_create(void);
void tag_totals_add(struct tag_totals *totals, uint32_t owner, const char *tag, uint64_t length_ns);

/* Frees `totals`. The caller owns the array, which has the largest total first, and each tag in it. */
ARRAY(struct tag_total) tag_totals_finish(struct tag_totals *totals, bool *forgot_some);
