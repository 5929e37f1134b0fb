/* Summarizes waits: in which call paths threads waited, or which locks they waited for and who held them. */
#pragma once

#include "analysis/stack_set.h"
#include "base/array.h"

struct lock_row {
	uint32_t pid;
	uint64_t address;
	/*
	 * The futex is a condition variable, a semaphore, a barrier or a join. Idle threads wait for those too, so such
	 * waits need not mean contention.
	 */
	bool is_condition;
	/* The number of waits. Short waits are sampled, so this may be an estimate. */
	double waits;
	uint64_t total_ns;
	uint64_t longest_ns;
	/*
	 * The call paths of the threads that waited, and of the lock's holders (see analysis/lock_holders.h) during
	 * those waits. In both, the group with the most time comes first.
	 */
	ARRAY(struct stack_group) waiters;
	ARRAY(struct stack_group) releasers;
};

struct wait_table {
	/* For every profile but `lock`: the waits by activity and call path, with the most time first. */
	ARRAY(struct stack_group) groups;
	/* For the `lock` profile: the locks and then the conditions, each with the most time first. */
	ARRAY(struct lock_row) locks;
	/* How many locks and conditions were waited for, including those that the limit left out. */
	size_t lock_count;
};

/* Summarizes the waits in the query's profile, in at most `limit` rows. The table borrows from the recording. */
struct error *wait_table_of_query(struct query *query, size_t limit, struct wait_table **out);
void wait_table_free(struct wait_table *table);
DEFINE_CLEANUP(struct wait_table *, wait_table_free)
