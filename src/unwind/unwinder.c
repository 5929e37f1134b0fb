/*
 * Each frame costs one look-up in a cache of rules and a few reads of the copied stack. Every step is checked (see
 * walk.c), so a wrong rule or a damaged stack gives a stack that is truncated, and not one with invented frames.
 *
 * The unwind tables of hand-written assembly are often wrong. So a stack that ends early is walked a second time, with
 * the rules of some frames checked against their instructions. That walk counts only if it reaches the root.
 */
#include "unwind/unwinder.h"

#include <stdlib.h>

#include "base/memory.h"
#include "unwind/jit_step.h"

enum {
	/*
	 * The second walk checks this many frames at each end of what the first walk found. Assembly is nearly always
	 * innermost, and a wrong rule seldom leads more than a frame or two further.
	 */
	CHECKED_FRAME_COUNT = 3,
	/* A guessed frame is kept only if the walk reaches the root from it, or at least this many frames. */
	CONFIRMING_FRAME_COUNT = 16,
};

struct unwinder {
	struct rule_cache *cache;
	/* The frames of the first walk, and of the second. */
	struct unwound_frame *frames;
	struct unwound_frame *checked_frames;
	size_t frame_limit;
	runtime_stepper step;
};

struct unwinder *unwinder_create(size_t frame_limit)
{
	struct unwinder *unwinder = NEW(struct unwinder);
	unwinder->cache = rule_cache_create();
	unwinder->frames = NEW_ARRAY(struct unwound_frame, frame_limit);
	unwinder->checked_frames = NEW_ARRAY(struct unwound_frame, frame_limit);
	unwinder->frame_limit = frame_limit;
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	rule_cache_free(unwinder->cache);
	free(unwinder->frames);
	free(unwinder->checked_frames);
	free(unwinder);
}

void unwinder_advance_time(struct unwinder *unwinder, uint64_t time_ns)
{
	rule_cache_advance_time(unwinder->cache, time_ns);
}

/*
 * Unwind rules are still used at both ends of a frame-pointer chain: for an innermost function that has no frame
 * record, and for the start-up code that comes before the first record.
 */
static bool step_along_frame_records(struct unwind_walk *walk)
{
	if (!walk->position.is_return_address)
		return walk_try_step(walk, walk->position.rule) || walk_step(walk, &FRAME_POINTER_RULE);
	return walk_try_step(walk, &FRAME_POINTER_RULE) || walk_step(walk, walk_find_rule(walk, RULE_SOURCE_TABLE));
}

/*
 * For code without unwind data, the frame pointer is the last resort. An interrupted function is often assembly that
 * leaves its caller's frame pointer in place, and following that one would skip the caller.
 */
static bool step_by_inferred_rule(struct unwind_walk *walk)
{
	/* Only an unusual frame needs expressions, and its frame pointer is no guide to the caller's stack pointer. */
	if (walk->position.rule->kind == RULE_EXPRESSIONS && !(walk->position.rule->flags & RULE_GUESSED))
		return walk_step(walk, walk->position.rule);
	if (walk->position.rule->kind != RULE_FRAME_POINTER && walk_try_step(walk, walk->position.rule))
		return true;
	if (walk_try_frameless_step(walk))
		return true;
	return (walk->position.is_return_address || walk_record_is_next(walk)) && walk_step(walk, &FRAME_POINTER_RULE);
}

static bool is_at_same_frame(const struct unwind_walk *left, const struct unwind_walk *right)
{
	return left->position.pc == right->position.pc &&
	       left->registers.values[REGISTER_SP] == right->registers.values[REGISTER_SP];
}

/*
 * Steps both by the declared rule and by the instructions. Where they agree, the instructions may still know more
 * registers: one that the table forgot, or a scratch register in which the caller keeps the address of its frame. Where
 * they disagree, the instructions win only for an interrupted function, since a call may never return.
 */
static bool step_by_checked_rule(struct unwind_walk *walk)
{
	struct unwind_walk inferred = *walk;
	bool is_interrupted = !walk->position.is_return_address;
	bool has_declared = walk_try_step(walk, walk->position.rule);
	bool has_inferred = walk_step(&inferred, walk_find_rule(&inferred, RULE_SOURCE_INSTRUCTIONS));
	if (has_inferred && has_declared && is_at_same_frame(walk, &inferred)) {
		for (unsigned number = 0; number < REGISTER_COUNT; number++)
			if (inferred.registers.known & REGISTER_BIT(number))
				register_write(&walk->registers, number, inferred.registers.values[number]);
	} else if (has_inferred && (!has_declared || is_interrupted)) {
		*walk = inferred;
	}
	walk->position.rule = walk_find_rule(walk, RULE_SOURCE_TABLE);
	return has_declared || has_inferred;
}

static bool step_to_caller(struct unwind_walk *walk, bool checks_rule)
{
	const struct rule *rule = walk->position.rule;
	/* Following the frame pointer from here could skip a caller without any sign of it, so the walk stops. */
	if (rule->kind == RULE_NOT_LOADED)
		return false;
	/* DWARF expressions, such as those for a PLT, read the frame's own pc from the return address column. */
	if (!HAS_LINK_REGISTER)
		register_write(&walk->registers, REGISTER_RETURN, walk->position.pc);
	if (walk->memory.snapshot->has_only_frame_records)
		return step_along_frame_records(walk);
	if (walk->position.region->copy_jit_code)
		return walk_step_from_jit_code(walk);
	if (rule->flags & RULE_INFERRED)
		return step_by_inferred_rule(walk);
	if (checks_rule && !rule->flags && (rule->kind == RULE_OFFSETS || rule->kind == RULE_EXPRESSIONS))
		return step_by_checked_rule(walk);
	return walk_step(walk, rule);
}

void unwinder_set_stepper(struct unwinder *unwinder, runtime_stepper step)
{
	unwinder->step = step;
}

/* Offers the frame to the unwinder's stepper, and moves to the caller if that finds one. */
static enum step_outcome step_by_stepper(const struct unwinder *unwinder, struct unwind_walk *walk,
                                         struct unwound_frame *frame)
{
	if (!unwinder->step)
		return STEP_DECLINED;
	struct runtime_step step = { .pc = walk->position.pc,
		                     .is_return_address = walk->position.is_return_address,
		                     .region = walk->position.region,
		                     .memory = &walk->memory,
		                     .registers = walk->registers };
	enum step_outcome outcome = unwinder->step(walk->context, &step);
	frame->note = step.note;
	return outcome == STEP_TAKEN && !walk_step_to(walk, &step.registers, step.caller_pc) ? STEP_FAILED : outcome;
}

/* Call this once for each frame. Returns whether the frame is the root. */
static bool enter_frame(struct unwind_walk *walk)
{
	const struct rule *rule = walk->position.rule;
	if (rule->flags & RULE_GO_ROLE &&
	    go_enter_frame(&walk->go, rule, walk->position.is_return_address, walk->memory.snapshot))
		return true;
	return rule->kind == RULE_ROOT ||
	       (rule->flags & RULE_AFTER_CLONE && walk->registers.values[REGISTER_RESULT] == 0);
}

/*
 * The kernel's return trampoline on x86-64 makes a system call that ends 13 bytes in, pops r11 and rcx, and returns.
 * By then the kernel has dropped the probe from its list, and put the real return address above those two words.
 */
static uint64_t leave_return_trampoline(struct unwind_walk *walk, uint64_t pc)
{
	uint64_t offset = pc - walk->memory.snapshot->return_trampoline;
	if (HAS_LINK_REGISTER || offset < 13 || offset > 16)
		return pc;
	uint64_t slot = walk->registers.values[REGISTER_SP] + WORD_BYTES * ((offset < 15) + (offset < 16));
	if (stack_read(&walk->memory, slot, &pc))
		register_write(&walk->registers, REGISTER_SP, slot + WORD_BYTES);
	return pc;
}

/* The outcome of one walk. */
struct walk_result {
	struct unwound_stack stack;
	/* Bit N is set if the frame that lies N before the last one is guessed. */
	uint32_t guessed_frames;
};

/* `first` is NULL for the first walk, and is the stack that it found for the second. */
static struct walk_result walk_stack(struct unwinder *unwinder, struct unwind_walk walk,
                                     const struct unwound_stack *first)
{
	struct unwound_frame *frames = first ? unwinder->checked_frames : unwinder->frames;
	struct walk_result result = { .stack.frames = frames };
	struct unwound_stack *stack = &result.stack;
	bool found = walk_move_to(&walk, leave_return_trampoline(&walk, walk.memory.snapshot->pc), false);
	while (found && stack->count < unwinder->frame_limit) {
		const struct walk_position *position = &walk.position;
		bool in_call = position->is_return_address && !(position->rule->flags & RULE_TRAMPOLINE);
		struct unwound_frame *frame = &frames[stack->count++];
		*frame = (struct unwound_frame){ .address = position->pc - in_call,
			                         .sp = walk.registers.values[REGISTER_SP],
			                         .region = position->region };
		register_read(&walk.registers, REGISTER_FP, &frame->fp);
		result.guessed_frames = result.guessed_frames << 1 | position->is_guessed;
		stack->last_rule_kind = position->rule->kind;
		stack->last_rule_flags = position->rule->flags;
		enum step_outcome outcome = step_by_stepper(unwinder, &walk, frame);
		if (outcome != STEP_DECLINED) {
			found = outcome == STEP_TAKEN;
			continue;
		}
		stack->complete = enter_frame(&walk);
		if (stack->complete)
			break;
		bool checks_rule = first && (stack->count <= CHECKED_FRAME_COUNT ||
		                             stack->count + CHECKED_FRAME_COUNT > first->count);
		found = step_to_caller(&walk, checks_rule);
	}
	stack->last_sp = walk.registers.values[REGISTER_SP];
	stack->last_read_address = walk.memory.last_address;
	return result;
}

/* Truncates a stack before the first guessed frame that too few frames follow. */
static struct unwound_stack without_guesses(struct walk_result result)
{
	uint32_t unconfirmed = result.guessed_frames & ((UINT32_C(1) << CONFIRMING_FRAME_COUNT) - 1);
	if (!unconfirmed)
		return result.stack;
	result.stack.count -= 32 - (size_t)__builtin_clz(unconfirmed);
	result.stack.last_rule_kind = RULE_DEAD_END;
	result.stack.last_rule_flags = RULE_INFERRED;
	return result.stack;
}

struct unwound_stack unwinder_run(struct unwinder *unwinder, const struct snapshot *snapshot, code_finder find_code,
                                  void *context)
{
	struct unwind_walk walk = { .cache = unwinder->cache, .find_code = find_code, .context = context };
	walk.memory.snapshot = snapshot;
	memcpy(walk.registers.values, snapshot->registers, sizeof(snapshot->registers));
	walk.registers.known = UINT32_MAX >> (32 - SNAPSHOT_REGISTER_COUNT);
	rule_cache_start_stack(unwinder->cache);

	struct walk_result first = walk_stack(unwinder, walk, NULL);
	if (first.stack.complete)
		return first.stack;
	if (first.stack.count < unwinder->frame_limit && !snapshot->has_only_frame_records) {
		struct walk_result second = walk_stack(unwinder, walk, &first.stack);
		if (second.stack.complete)
			return second.stack;
	}
	return without_guesses(first);
}
