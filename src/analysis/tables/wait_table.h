/* Where threads waited, in the program's own terms, and which locks they waited for. */
#pragma once

#include "analysis/call_path.h"
#include "base/array.h"

struct lock_row {
	uint32_t pid;
	uint64_t address;
	/* A condition variable, a semaphore, a barrier or a join: what idle threads wait for as well. */
	bool is_signal;
	/* Short waits are sampled, so this may be an estimate. */
	double waits;
	uint64_t total_ns;
	uint64_t longest_ns;
	/* Arrays, with the most time first. A releaser is shown with what it did during the waits. */
	ARRAY(struct party) waiters;
	ARRAY(struct party) releasers;
};

struct wait_table {
	/* Arrays, with the most time first. Signals come after all other locks. */
	ARRAY(struct party) places;
	ARRAY(struct lock_row) locks;
	/* Including those past the limit. */
	size_t lock_count;
};

/* Of the waits in the query's profile. Each array has at most `limit` rows. Locks are listed for the lock profile. */
struct error *wait_table_of_query(struct query *query, size_t limit, struct wait_table **out);
void wait_table_free(struct wait_table *table);
DEFINE_CLEANUP(struct wait_table *, wait_table_free)
