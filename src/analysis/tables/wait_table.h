/* Summarizes waits: in which call paths threads waited, and for what. */
#pragma once

#include "analysis/stack_set.h"
#include "base/array.h"

struct wait_table {
	/* The waits by activity and call path, with the most time first. */
	ARRAY(struct stack_group) groups;
};

/* Summarizes the waits in the query's profile, in at most `limit` rows. The table borrows from the recording. */
struct error *wait_table_of_query(struct query *query, size_t limit, struct wait_table **out);
void wait_table_free(struct wait_table *table);
DEFINE_CLEANUP(struct wait_table *, wait_table_free)
