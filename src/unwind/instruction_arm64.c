#include "unwind/instruction.h"

#if defined(__aarch64__)

#include <string.h>

enum {
	INSTRUCTION_BYTES = 4,
	ZERO_REGISTER = 31
};

#define NO_OPERATION 0xd503201f
#define SUPERVISOR_CALL 0xd4000001
#define MOVE_TO_X8(number) (0xd2800008 | (number) << 5)
#define PLT_HEAD_PUSH 0xa9bf7bf0 /* stp x16, x30, [sp, #-16]! */

/*
 * The instruction that lies `index` instructions from the position. Outside the code it is 0, which is not a valid
 * instruction.
 */
static uint32_t word_at(struct code code, ptrdiff_t index)
{
	uint32_t word = 0;
	ptrdiff_t offset = index * INSTRUCTION_BYTES;
	if (offset >= -(ptrdiff_t)code.before_bytes && offset + INSTRUCTION_BYTES <= (ptrdiff_t)code.after_bytes)
		memcpy(&word, code.at + offset, sizeof(word));
	return word;
}

static unsigned field(uint32_t word, unsigned lowest_bit, unsigned bits)
{
	return word >> lowest_bit & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned lowest_bit, unsigned bits)
{
	return (int32_t)(word << (32 - lowest_bit - bits)) >> (32 - bits);
}

static bool is_call(uint32_t word)
{
	/* BL, and BLR with or without pointer authentication. */
	return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

static void set_branch(struct instruction *instruction, enum flow flow, int64_t distance)
{
	instruction->flow = flow;
	instruction->distance_bytes = distance * INSTRUCTION_BYTES;
}

static void decode_flow(struct instruction *instruction, uint32_t word, struct code code)
{
	bool is_register_jump = (word & 0xfffffc1f) == 0xd61f0000;
	if (is_call(word)) {
		instruction->flow = FLOW_CALL;
	} else if ((word & 0xfc000000) == 0x14000000) {
		/* B */
		set_branch(instruction, FLOW_JUMP, signed_field(word, 0, 26));
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
		/* B.cond, CBZ and CBNZ */
		set_branch(instruction, FLOW_BRANCH, signed_field(word, 5, 19));
	} else if ((word & 0x7e000000) == 0x36000000) {
		/* TBZ and TBNZ */
		set_branch(instruction, FLOW_BRANCH, signed_field(word, 5, 14));
	} else if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) {
		/* RET, RETAA and RETAB */
		instruction->flow = FLOW_RETURN;
	} else if (is_register_jump && (field(word, 5, 5) == 16 || field(word, 5, 5) == 17)) {
		/*
		 * PLT entries and tail calls jump through x16 and x17. The first entry of a PLT pushes two words
		 * beforehand, which the dynamic loader pops.
		 */
		instruction->flow = FLOW_RETURN;
		if (word_at(code, -4) == PLT_HEAD_PUSH)
			instruction_add_effect(instruction, EFFECT_ASSIGN, REGISTER_SP, REGISTER_SP, 2 * WORD_BYTES);
	} else if ((word & 0xfe000000) == 0xd6000000 || (word & 0xffe00000) == 0xd4200000 || word >> 16 == 0) {
		/* Any other branch to a register, BRK, and UDF */
		instruction->flow = FLOW_UNKNOWN;
		instruction->is_indirect_jump = is_register_jump;
		/* LDP from sp with post-indexing, or ADD of an immediate to sp */
		uint32_t previous = word_at(code, -1);
		instruction->follows_epilogue = is_register_jump && ((previous & 0xffc003e0) == 0xa8c003e0 ||
		                                                     (previous & 0xff8003ff) == 0x910003ff);
	}
}

/*
 * Adds the effects of a load or store of one or two registers at an immediate offset, including any write-back of the
 * address to the base register.
 */
static void decode_transfer(struct instruction *instruction, uint32_t word)
{
	enum {
		POST_INDEXED = 1,
		PRE_INDEXED = 3
	};
	bool is_pair = (word & 0x3a000000) == 0x28000000, is_vector = field(word, 26, 1);
	unsigned size = field(word, 30, 2), mode = 0;
	int64_t offset;
	if (is_pair) {
		mode = field(word, 23, 2);
		offset = signed_field(word, 15, 7) * (4 << (is_vector ? size : size >> 1));
	} else if ((word & 0x3b200000) == 0x38000000) {
		mode = field(word, 10, 2);
		offset = signed_field(word, 12, 9);
	} else if ((word & 0x3b000000) == 0x39000000) {
		offset = field(word, 10, 12) << size;
	} else {
		return;
	}

	unsigned base = field(word, 5, 5), operands[] = { field(word, 0, 5), field(word, 10, 5) };
	bool moves_words = !is_vector && (is_pair ? size == 2 : size == 3 && !field(word, 23, 1));
	for (unsigned i = 0; moves_words && i <= is_pair; i++)
		if (operands[i] != ZERO_REGISTER)
			instruction_add_effect(instruction, field(word, 22, 1) ? EFFECT_LOAD : EFFECT_STORE,
			                       operands[i], base, (mode == POST_INDEXED ? 0 : offset) + i * WORD_BYTES);
	if (mode == POST_INDEXED || mode == PRE_INDEXED)
		instruction_add_effect(instruction, EFFECT_ASSIGN, base, base, offset);
}

static void decode_arithmetic(struct instruction *instruction, uint32_t word)
{
	unsigned destination = field(word, 0, 5);
	bool sets_flags = field(word, 29, 1);
	/*
	 * Destination register 31 means sp for extended-register arithmetic and for logic with an immediate, unless
	 * they set the flags. For the other instructions that clobber a register, it means the zero register.
	 */
	bool may_write_sp = ((word & 0x1fe00000) == 0x0b200000 && !sets_flags) ||
	                    ((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3);
	bool is_data_processing = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;
	if ((word & 0xbf800000) == 0x91000000) {
		/* 64-bit ADD or SUB of an immediate, which includes MOV to or from sp */
		int64_t amount = field(word, 10, 12) << (field(word, 22, 1) ? 12 : 0);
		instruction_add_effect(instruction, EFFECT_ASSIGN, destination, field(word, 5, 5),
		                       field(word, 30, 1) ? -amount : amount);
	} else if ((word & 0xffe0ffe0) == 0xaa0003e0 && destination != ZERO_REGISTER &&
	           field(word, 16, 5) != ZERO_REGISTER) {
		/* 64-bit MOV between general registers */
		instruction_add_effect(instruction, EFFECT_ASSIGN, destination, field(word, 16, 5), 0);
	} else if (is_data_processing && (destination != ZERO_REGISTER || may_write_sp)) {
		instruction->clobbered = REGISTER_BIT(destination);
	}
}

struct instruction instruction_decode(struct code code)
{
	uint32_t word = word_at(code, 0);
	struct instruction instruction = { .size_bytes = INSTRUCTION_BYTES, .is_no_operation = word == NO_OPERATION };
	decode_flow(&instruction, word, code);
	decode_transfer(&instruction, word);
	decode_arithmetic(&instruction, word);
	return instruction;
}

bool code_follows_call(struct code code)
{
	return is_call(word_at(code, -1));
}

bool code_follows_clone(struct code code)
{
	enum {
		CLONE = 220,
		CLONE3 = 435,
		AFTER_COUNT = 4,
		SETUP_COUNT = 8
	};
	for (ptrdiff_t call = -1; call >= -AFTER_COUNT; call--) {
		/*
		 * A wrapper that starts a thread tests the result for zero, with `cmp x0, #0` or `cbz x0`. fork and
		 * vfork also use clone, but only test for an error.
		 */
		uint32_t test = word_at(code, call + 1);
		if (word_at(code, call) != SUPERVISOR_CALL || (test != 0xf100001f && (test & 0xff00001f) != 0xb4000000))
			continue;
		for (ptrdiff_t at = call - 1; at >= call - SETUP_COUNT; at--)
			if (word_at(code, at) == MOVE_TO_X8(CLONE) || word_at(code, at) == MOVE_TO_X8(CLONE3))
				return true;
	}
	return false;
}

/* `stp x29, x30, [sp, #-N]!`, or `sub sp, sp, #N` followed by `stp x29, x30, [sp, #M]`. */
bool code_is_prologue(struct code code)
{
	return (word_at(code, 0) & 0xffe07fff) == 0xa9a07bfd ||
	       ((word_at(code, 0) & 0xffc003ff) == 0xd10003ff && (word_at(code, 1) & 0xffc07fff) == 0xa9007bfd);
}

bool code_is_signal_return(struct code code)
{
	enum {
		RT_SIGRETURN = 139
	};
	/*
	 * The trampoline is `mov x8, #139; svc #0`. A thread may be at either instruction or, while it is in the
	 * kernel, just after both.
	 */
	for (ptrdiff_t start = 0; start >= -2; start--)
		if (word_at(code, start) == MOVE_TO_X8(RT_SIGRETURN) && word_at(code, start + 1) == SUPERVISOR_CALL)
			return true;
	return false;
}

bool code_is_coroutine_end(struct code code)
{
	/* After any BTI or NOP, glibc has `mov x0, x19; cbnz x0`, and Boost has `mov x0, #0; bl _exit`. */
	ptrdiff_t start = (word_at(code, 0) & 0xfffff01f) == 0xd503201f;
	uint32_t first = word_at(code, start), second = word_at(code, start + 1);
	return (first == 0xaa1303e0 && (second & 0xfe00001f) == 0xb4000000) || (first == 0xd2800000 && is_call(second));
}

#endif
