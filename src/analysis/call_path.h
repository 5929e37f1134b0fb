/* Stacks as people want to read them: the program's own functions, without the C library and the kernel below. */
#pragma once

#include "analysis/call_tree.h"
#include "base/array.h"

/* Whether a function belongs to the kernel, the C library or a language's standard library. */
bool function_is_system(const struct catalog *catalog, function_id function);

/* The innermost frame of a stack that is no such function, or 0. */
frame_id own_frame(const struct catalog *catalog, stack_id stack);

struct place {
	/* An array of function names from the root to the last of the program's own. */
	ARRAY(const char *) names;
	/* The first name that is worth showing. */
	size_t first_shown;
	/* The name that tells most, which is kept where others must be left out. 0 if none does. */
	size_t key;
	/* The system function that the last one called, or NULL. */
	const char *call;
};

struct place place_of_node(const struct call_tree *tree, const struct catalog *catalog, uint32_t node);
void place_deinit(struct place *place);

/* Who was where, doing what. */
struct sighting {
	uint32_t node;
	string_id thread_name;
	uint32_t activity;
};

/* Weighted sightings in one call tree. Starts as all zeros. */
struct crowd {
	struct crowd_entry {
		struct sighting key;
		uint64_t value;
	} * entries;
};

void crowd_add(struct crowd *crowd, struct sighting sighting, uint64_t weight);
void crowd_deinit(struct crowd *crowd);

/* A part of a crowd that was in one place. */
struct party {
	struct place place;
	uint64_t weight;
	/* What most of it was, and how many other thread names it had. */
	enum activity activity;
	const char *thread_name;
	size_t other_threads;
};

enum party_grouping {
	/* Each of the program's stacks is a party. */
	GROUP_BY_STACK,
	/* Stacks that scatter below a function are one party, at that function. */
	GROUP_BY_TRUNK,
};

/* An array of at most `limit`, heaviest first, for parties_free(). */
ARRAY(struct party) crowd_parties(const struct crowd *crowd, const struct call_tree *tree,
                                  const struct catalog *catalog, enum party_grouping grouping, size_t limit);
void parties_sort(ARRAY(struct party) parties);
void parties_free(ARRAY(struct party) parties);
