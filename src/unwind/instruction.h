/*
 * Decodes machine code just far enough to follow its control flow and its use of the stack, and recognizes a few code
 * sequences that matter to the unwinder. There is one implementation for each processor, and only the host's is built.
 */
#pragma once

#include "unwind/machine.h"

/* A position in a binary's code, with the number of bytes that may be read before it and from it on. */
struct code {
	const uint8_t *at;
	size_t before_bytes;
	size_t after_bytes;
};

/* The position `distance_bytes` further on, or further back if that is negative. It must lie within the code. */
static inline struct code code_advance(struct code code, ptrdiff_t distance_bytes)
{
	return (struct code){ code.at + distance_bytes, code.before_bytes + distance_bytes,
		              code.after_bytes - distance_bytes };
}

/* Where execution goes after an instruction. */
enum flow {
	FLOW_NEXT,
	/* A direct or indirect call. */
	FLOW_CALL,
	/* An unconditional direct jump. */
	FLOW_JUMP,
	/* A conditional direct jump. */
	FLOW_BRANCH,
	/* A return, or a jump to another function through the GOT, which also needs the frame to be gone. */
	FLOW_RETURN,
	/* A trap, any other indirect jump, or bytes that are not an instruction. */
	FLOW_UNKNOWN,
};

enum effect_kind {
	/* operand = base + offset */
	EFFECT_ASSIGN,
	/* operand = the word at base + offset */
	EFFECT_LOAD,
	/* the word at base + offset = operand */
	EFFECT_STORE,
	/* operand += base, and operand -= base. Only x86-64 has these, and only for the stack pointer. */
	EFFECT_ADD,
	EFFECT_SUBTRACT,
};

/* One step of what an instruction does. `operand` and `base` are DWARF register numbers, and `offset` is in bytes. */
struct instruction_effect {
	enum effect_kind kind;
	unsigned operand;
	unsigned base;
	int64_t offset;
};

struct instruction {
	/* On x86-64 it is 0 if the bytes are not an instruction. */
	size_t size_bytes;
	enum flow flow;
	/* For FLOW_JUMP and FLOW_BRANCH, the distance from the start of the instruction to its destination. */
	int64_t distance_bytes;
	/*
	 * The moves, additions, loads and stores of whole words with which compilers build and remove stack frames, in
	 * the order in which they happen. What a call or a return itself does to the stack is not listed.
	 */
	struct instruction_effect effects[3];
	size_t effect_count;
	/*
	 * A REGISTER_BIT() for each general register that gets a value which no effect describes. On arm64 only
	 * data-processing instructions set this.
	 */
	uint32_t clobbered;
	/* A NOP, with which assemblers pad the space between functions. */
	bool is_no_operation;
	/* For FLOW_RETURN, the size of the arguments that it removes from the stack. */
	uint16_t popped_bytes;
	/* For FLOW_UNKNOWN: the instruction jumps to an address in a register or in memory. */
	bool is_indirect_jump;
	/* For such a jump: the bytes before it can be read as an instruction that removes a frame. */
	bool follows_epilogue;
};

struct instruction instruction_decode(struct code code);

/* Decodes at `position` bytes from the code's own position. Outside the code, the flow is FLOW_UNKNOWN. */
static inline struct instruction instruction_decode_at(struct code code, int64_t position)
{
	if (position < -(int64_t)code.before_bytes || position >= (int64_t)code.after_bytes)
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	return instruction_decode(code_advance(code, position));
}

static inline void instruction_add_effect(struct instruction *instruction, enum effect_kind kind, unsigned operand,
                                          unsigned base, int64_t offset)
{
	instruction->effects[instruction->effect_count++] = (struct instruction_effect){ kind, operand, base, offset };
}

/* Whether the bytes just before the position can be read as a call, so that the position can be a return address. */
bool code_follows_call(struct code code);

/* Whether the position lies in the few instructions after a clone system call that gave the child its own stack. */
bool code_follows_clone(struct code code);

/* Whether a prologue that first saves the frame pointer begins at the position. */
bool code_is_prologue(struct code code);

/* Whether the position lies in a signal trampoline, which calls rt_sigreturn. */
bool code_is_signal_return(struct code code);

/* Whether the position is where makecontext() or Boost.Context makes a coroutine's first function return to. */
bool code_is_coroutine_end(struct code code);
