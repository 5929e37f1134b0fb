/* How to get from a frame at one address to its caller's, in a form that is small and quick to apply. */
#pragma once

#include "unwind/expression.h"

enum rule_kind {
	/* Nothing is known of the code: follow the frame pointer. */
	RULE_FRAME_POINTER,
	/* The CFA is a register plus an offset, and the caller's registers are stored near it. */
	RULE_OFFSETS,
	RULE_EXPRESSIONS,
	/* The trampoline that a signal handler returns to: the kernel stored all registers above it. */
	RULE_SIGNAL_RETURN,
	/* A thread or coroutine begins here. */
	RULE_ROOT,
	/* The code has moved to another stack, and its caller cannot be found. */
	RULE_DEAD_END,
	/* The binary's unwind data is not in memory, so the true rule is not known yet. */
	RULE_NOT_LOADED,
};

enum rule_flag {
	/* The caller made no call: it was interrupted, at the very address that is stored for it. */
	RULE_INTERRUPTED_CALLER = 1 << 0,
	/* It comes from reading the instructions. Where it leads nowhere, the frame pointer may. */
	RULE_INFERRED = 1 << 1,
	/* The address was stored as a return address but follows no call: it is the start of a trampoline. */
	RULE_TRAMPOLINE = 1 << 2,
	/* The address was stored as a return address, and the code shows that it is none. */
	RULE_NO_RETURN_ADDRESS = 1 << 3,
	/* A clone system call has just returned here: in the new thread, whose result is 0, this is the root. */
	RULE_AFTER_CLONE = 1 << 4,
	/* The function calls onto Go's system stack. If the thread is there, the frame is at the suspended_sp. */
	RULE_ON_SUSPENDED_STACK = 1 << 5,
};

/* A column with no operations keeps its value. */
struct rule_expressions {
	struct expression cfa;
	struct expression columns[REGISTER_COUNT];
};

enum {
	RULE_SAVED_LIMIT = 12
};

/* The CFA, or canonical frame address, is the caller's stack pointer. */
struct rule {
	uint8_t kind;
	uint8_t flags;
	uint8_t cfa_register;
	uint8_t saved_count;
	int32_t cfa_offset;
	union {
		struct {
			uint8_t saved_registers[RULE_SAVED_LIMIT];
			/* From the CFA, in words. */
			int16_t saved_slots[RULE_SAVED_LIMIT];
		};
		struct rule_expressions *expressions;
	};
};

/* Notes in a RULE_OFFSETS where a register is stored. False if that does not fit the compact form. */
bool rule_add_saved(struct rule *rule, unsigned number, int64_t offset_bytes);

void rule_release(struct rule *rule);

/*
 * Turns a frame's registers into its caller's, and gives the address at which the caller goes on. If it fails, the
 * registers are of no further use.
 */
bool rule_apply(const struct rule *rule, uint64_t bias, struct stack_memory *memory, struct registers *registers,
                uint64_t *caller_pc);
