/*
 * Summarizes the waits for locks: where threads waited, and which thread was in their way. That thread, the holder, is
 * the second hop of the wait's critical path (query/critical_path/path.h).
 */
#pragma once

#include "analysis/stack_set.h"
#include "base/array.h"

/* Some waits for locks. */
struct lock_row {
	/* The process of the first of the waits, and the address of its futex, or 0 if it had none. */
	uint32_t pid;
	uint64_t address;
	/* The waits were for several futexes, or in several processes. */
	bool has_other_addresses;
	bool has_other_processes;
	/* The futex is a condition variable, a semaphore, a barrier or a join. */
	bool is_condition;
	/* If the first of the waits was for a lock of a language's runtime, such as the GIL: which. Otherwise NULL. */
	const struct runtime_state *state;
	/* The number of waits. Short waits are sampled, so this may be an estimate. */
	double waits;
	uint64_t total_ns;
	uint64_t longest_ns;
	/*
	 * The call paths of the threads that waited, and of the holders during those waits. In both, the group with the
	 * most time comes first.
	 */
	ARRAY(struct stack_group) waiters;
	ARRAY(struct stack_group) holders;
};

struct lock_table {
	/*
	 * One row for each call site of a waiter, which is its innermost few functions (see query/wait_site.h), and
	 * each name of a holder, with the most time first. The threads of a pool count as one holder. Idle waits are
	 * left out.
	 */
	ARRAY(struct lock_row) contention;
	/* How many such rows there are, including those that the limit left out. */
	size_t contention_count;
	/* The time in which threads waited for a condition outside any span, as workers do that have no work. */
	uint64_t idle_ns;
	/* One row for each futex, with all waits: the locks and then the conditions, each with the most time first. */
	ARRAY(struct lock_row) locks;
};

/* The query's profile must be `lock`. Each list has at most `limit` rows. The table borrows from the recording. */
struct error *lock_table_of_query(struct query *query, size_t limit, struct lock_table **out);
void lock_table_free(struct lock_table *table);
DEFINE_CLEANUP(struct lock_table *, lock_table_free)
