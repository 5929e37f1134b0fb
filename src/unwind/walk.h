/*
 * A walk up one stack, and the basic step from a frame to its caller. It is private to unwind/, where unwinder.c and
 * jit_step.c choose the rule for each step. A walk may be copied, in order to return to a frame after a failed step.
 */
#pragma once

#include "unwind/code_region.h"
#include "unwind/go.h"
#include "unwind/rule_cache.h"

/* The frame that a walk has reached. */
struct walk_position {
	uint64_t pc;
	/* False for the innermost frame and for one that a signal interrupted: there the thread was stopped at `pc`. */
	bool is_return_address;
	/* The step to this frame followed the frame pointer. */
	bool is_from_frame_record;
	/* The step to this frame may well have been wrong. */
	bool is_guessed;
	const struct code_region *region;
	/* Points into the cache, and is valid until the next look-up. */
	const struct rule *rule;
};

struct unwind_walk {
	struct rule_cache *cache;
	code_finder find_code;
	void *context;
	struct stack_memory memory;
	struct registers registers;
	struct walk_position position;
	uint32_t table_serial;
	unsigned stack_switches;
	struct go_walk go;
	/* How many words walk_record_is_next() has examined. */
	unsigned scanned_words;
	/* How many frames with RULE_ON_EXTENDED_FRAME have been searched. */
	unsigned extended_frames;
};

extern const struct rule FRAME_POINTER_RULE;

/* Makes `pc` the current frame. Returns false if no frame can be at that address. */
bool walk_move_to(struct unwind_walk *walk, uint64_t pc, bool is_return_address);

/* The current frame's rule from its unwind table, by RULE_SOURCE_TABLE or RULE_SOURCE_INSTRUCTIONS. */
const struct rule *walk_find_rule(struct unwind_walk *walk, enum rule_source source);

/* Moves to the caller. Returns false if the rule gives no plausible one, and the walk cannot be continued then. */
bool walk_step(struct unwind_walk *walk, const struct rule *rule);

/* Like walk_step(), for a caller whose registers and return address have been found without a rule. */
bool walk_step_to(struct unwind_walk *walk, const struct registers *registers, uint64_t caller_pc);

/* Like walk_step(), but after a failure the walk is still at the same frame. Only its `position.rule` is invalid. */
bool walk_try_step(struct unwind_walk *walk, const struct rule *rule);

/*
 * Guesses that an interrupted function has no frame, as a stub that only picks a function and jumps to it. Fails as
 * walk_try_step() does.
 */
bool walk_try_frameless_step(struct unwind_walk *walk);

/*
 * Whether the frame pointer points up the stack, with no address of code in between. No return address lies there in
 * that case, so a step by frame pointer skips no frame whose return address is on the stack.
 */
bool walk_record_is_next(struct unwind_walk *walk);
