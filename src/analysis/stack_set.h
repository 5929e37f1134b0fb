/*
 * A weighted set of stacks, and its summary as a few groups, each with one call path. It answers questions such as
 * "where did threads wait?" and "what was the holder of this lock doing?".
 */
#pragma once

#include "analysis/call_path.h"
#include "base/map.h"

/* A thread was seen with some stack, running or waiting. This is a map key, so it must have no padding. */
struct stack_observation {
	/* The leaf of the stack, in a call tree that all observations of the set share. */
	uint32_t node;
	string_id thread_name;
	/* An enum activity. */
	uint32_t activity;
};

struct stack_set_entry {
	struct stack_observation key;
	uint64_t weight;
};

/* Starts as all zeros. */
struct stack_set {
	MAP(struct stack_set_entry) entries;
};

/* The weights of equal observations add up. */
void stack_set_add(struct stack_set *set, struct stack_observation observation, uint64_t weight);
void stack_set_deinit(struct stack_set *set);

/* The observations of a set that share a call path. */
struct stack_group {
	struct call_path path;
	uint64_t weight;
	/* The activity and the thread name that have the most weight in the group. */
	enum activity activity;
	const char *thread_name;
	/* How many other thread names occur in the group. */
	size_t other_threads;
};

enum stack_grouping {
	/* One group for each distinct call path. */
	GROUP_BY_CALL_PATH,
	/*
	 * One group for a function with everything that it calls. The function is found by descending from the root for
	 * as long as one callee has at least half of its caller's weight.
	 */
	GROUP_BY_SUBTREE,
};

/* Returns at most `limit` groups, heaviest first. The caller frees them with stack_groups_free(). */
ARRAY(struct stack_group) stack_set_groups(const struct stack_set *set, const struct call_tree *tree,
                                           const struct catalog *catalog, enum stack_grouping grouping, size_t limit);

/* Puts the heaviest group first. */
void stack_groups_sort(ARRAY(struct stack_group) groups);
void stack_groups_free(ARRAY(struct stack_group) groups);
