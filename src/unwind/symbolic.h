/*
 * Executes instructions on symbolic values, which say how a register's contents derive from the registers and the
 * memory at the point where execution began. Only moves, additions of constants, loads and stores of whole words are
 * followed, because stack frames are built and removed with those.
 */
#pragma once

#include "unwind/instruction.h"

enum {
	/* The most loads that one value may depend on: a saved stack pointer, and a word that it points to. */
	SYMBOLIC_LOAD_LIMIT = 2,
	SYMBOLIC_STORE_LIMIT = 24,
	/* The base that stands for the sum of a state's `summands`. */
	SYMBOLIC_SUM = REGISTER_COUNT,
};

/*
 * The value is `base + offsets[0]`. For each load, it is then replaced by the word that memory initially held at that
 * address, plus the next offset. The unused offsets are 0.
 */
struct symbolic_value {
	/*
	 * A register's number stands for its initial value. Each number above SYMBOLIC_SUM stands for one result that
	 * was not followed, such as a realigned stack pointer. Such a value is called opaque. It can still address
	 * memory.
	 */
	uint16_t base;
	uint16_t load_count;
	int32_t offsets[SYMBOLIC_LOAD_LIMIT + 1];
};

struct symbolic_store {
	struct symbolic_value address;
	struct symbolic_value value;
};

/* The registers and the stack at one point of a path through the code. */
struct symbolic_state {
	struct symbolic_value registers[REGISTER_COUNT];
	/* The first stores to the stack, with one entry for each address. */
	struct symbolic_store stores[SYMBOLIC_STORE_LIMIT];
	/*
	 * Code that qhasm generated, as in libsodium, aligns its frame by subtracting a register from the stack
	 * pointer, and adds that register back at the end. `difference` is the result of the latest such subtraction.
	 * An addition that undoes none gives SYMBOLIC_SUM, once in a path.
	 */
	struct symbolic_value minuend, subtrahend, difference;
	struct symbolic_value summands[2];
	bool has_difference;
	bool has_sum;
	uint16_t store_count;
	uint16_t opaque_count;
};

/* The value that the register had when execution began. */
static inline struct symbolic_value symbolic_initial(unsigned number)
{
	return (struct symbolic_value){ .base = (uint16_t)number };
}

static inline bool symbolic_is_opaque(struct symbolic_value value)
{
	return value.base > SYMBOLIC_SUM;
}

/* If the two values differ only by a constant, gives `left - right`. Otherwise returns false. */
bool symbolic_distance(struct symbolic_value left, struct symbolic_value right, int64_t *distance);

/* Both are false if the values cannot be compared. */
bool symbolic_equals(struct symbolic_value left, struct symbolic_value right);
bool symbolic_is_below(struct symbolic_value left, struct symbolic_value right);

void symbolic_state_init(struct symbolic_state *state);

/* These two give a new opaque value if the result cannot be represented. */
struct symbolic_value symbolic_add(struct symbolic_state *state, struct symbolic_value value, int64_t offset);
struct symbolic_value symbolic_load(struct symbolic_state *state, struct symbolic_value address);

/* Gives a new opaque value to each register of a set of REGISTER_BIT(). */
void symbolic_clobber(struct symbolic_state *state, uint32_t registers);

/* Applies the instruction's effects, and clobbers the other registers that it writes. */
void symbolic_execute(struct symbolic_state *state, const struct instruction *instruction);

/* Continues with code whose outcome, when it is executed from a new state, is `later`. Only the registers are set. */
void symbolic_append(struct symbolic_state *state, const struct symbolic_state *later);
