/*
 * An unwind rule says how to compute the caller's registers from those of a frame at one code address. Rules are small,
 * so that many can be cached, and quick to apply. Most of them start from the canonical frame address (CFA), which is
 * the value that the stack pointer has in the caller.
 */
#pragma once

#include "unwind/state.h"

enum rule_kind {
	/* Follow the frame pointer. This is also the fallback for code about which nothing is known. */
	RULE_FRAME_POINTER,
	/* The CFA is a register plus an offset, and the caller's registers are saved at fixed offsets from the CFA. */
	RULE_OFFSETS,
	/* The CFA and the caller's registers are computed by DWARF expressions. */
	RULE_EXPRESSIONS,
	/*
	 * The address is in the trampoline that a signal handler returns to. All the interrupted registers are in the
	 * kernel's signal frame, at the stack pointer.
	 */
	RULE_SIGNAL_RETURN,
	/* The frame is the outermost one of a thread or coroutine, so the stack is complete. */
	RULE_ROOT,
	/* The caller cannot be found, for example because the code has switched stacks. The stack is truncated here. */
	RULE_DEAD_END,
	/* The binary's unwind data is not in memory, so the real rule is not known yet. See unwind/table.h. */
	RULE_NOT_LOADED,
};

enum rule_flag {
	/*
	 * The frame that this rule unwinds to made no call, but was interrupted by a signal. So its saved address is
	 * that of the interrupted instruction, and not a return address.
	 */
	RULE_INTERRUPTED_CALLER = 1 << 0,
	/*
	 * The rule was inferred from the instructions. If it gives no plausible caller, the frame pointer is worth
	 * trying. On a RULE_FRAME_POINTER, the flag means that nothing could be inferred.
	 */
	RULE_INFERRED = 1 << 1,
	/*
	 * The address is the frame's exact position in a trampoline. Even if it was found on the stack as a return
	 * address, no call precedes it.
	 */
	RULE_TRAMPOLINE = 1 << 2,
	/*
	 * The address was found on the stack as a return address, but it follows no call and is no trampoline. So the
	 * step that led to it was wrong.
	 */
	RULE_NO_RETURN_ADDRESS = 1 << 3,
	/*
	 * The address is just after a clone system call. If the call's result is 0, this is the new thread and the
	 * frame is its root.
	 */
	RULE_AFTER_CLONE = 1 << 4,
	/* These bits are not 0 for the functions of the Go runtime that need unwind/go.h, and tell them apart. */
	RULE_GO_ROLE = 7 << 5,
	/* The inferred rule may well be wrong, so the frames that it leads to count only once more of them follow. */
	RULE_GUESSED = 1 << 8,
	/* The rule is that of an interpreter's frame, which JIT code has extended downwards by an unknown amount. */
	RULE_ON_EXTENDED_FRAME = 1 << 9,
};

/* Defined in unwind/expression.h. */
struct rule_expressions;

enum {
	RULE_SAVED_LIMIT = 12
};

struct rule {
	/*
	 * With RULE_INFERRED: a REGISTER_BIT() for each register that has the same value in the caller. Without it,
	 * those are the callee-saved registers that the rule does not restore.
	 */
	uint32_t unchanged_registers;
	/* A set of enum rule_flag, and an enum rule_kind. */
	uint16_t flags;
	uint8_t kind : 4;
	/* The remaining members are for RULE_OFFSETS, except for `expressions`. */
	uint8_t saved_count : 4;
	uint8_t cfa_register;
	int32_t cfa_offset;
	uint8_t saved_registers[RULE_SAVED_LIMIT];
	union {
		/* Where each of those registers is saved, in words from the CFA. */
		int16_t saved_slots[RULE_SAVED_LIMIT];
		/* For RULE_EXPRESSIONS. The rule owns them. */
		struct rule_expressions *expressions;
	};
};

/*
 * Adds to a RULE_OFFSETS that a register is saved `offset_bytes` from the CFA. Returns false if the rule is full, or
 * the offset is unaligned or too large.
 */
bool rule_add_saved(struct rule *rule, unsigned number, int64_t offset_bytes);

/* Whether the rule says that the stack pointer is where it was on entry to the function. */
static inline bool rule_is_as_on_entry(const struct rule *rule)
{
	return rule->kind == RULE_OFFSETS && rule->cfa_register == REGISTER_SP && rule->cfa_offset == CALL_PUSHES_BYTES;
}

/* Frees what the rule owns. The rule must not be used afterwards. */
void rule_release(struct rule *rule);

/*
 * Replaces a frame's registers with its caller's, and gives the address at which the caller resumes. `bias` is what to
 * add to an ELF address of the frame's binary to get an address in the process. After a failure the registers are
 * undefined. RULE_ROOT, RULE_DEAD_END and RULE_NOT_LOADED always fail.
 */
bool rule_apply(const struct rule *rule, uint64_t bias, struct stack_memory *memory, struct registers *registers,
                uint64_t *caller_pc);
