/* The registers and the calling convention of the host's processor, as far as the unwinder needs them. */
#pragma once

#include "unwind/snapshot.h"

/*
 * Registers are identified by their DWARF numbers. REGISTER_RESULT holds the result of a function or system call, and
 * REGISTER_RETURN the return address. On arm64 that is the link register. On x86-64 it is only a column of the call
 * frame information, and no real register.
 */
#if defined(__x86_64__)
enum {
	REGISTER_RESULT = 0,
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_RETURN = 16,
	REGISTER_COUNT = 17,
	/* rbx, rbp and r12 to r15 */
	CALLEE_SAVED_REGISTERS = 1 << 3 | 1 << 6 | 0xf << 12,
	/* The size of the return address that a call instruction pushes. */
	CALL_PUSHES_BYTES = 8,
	HAS_LINK_REGISTER = false,
};
#else
enum {
	REGISTER_RESULT = 0,
	REGISTER_FP = 29,
	REGISTER_RETURN = 30,
	REGISTER_SP = 31,
	REGISTER_COUNT = 32,
	/* x19 to x29 */
	CALLEE_SAVED_REGISTERS = 0x7ff << 19,
	CALL_PUSHES_BYTES = 0,
	HAS_LINK_REGISTER = true,
};
#endif

enum {
	WORD_BYTES = 8,
	/* The calling convention aligns the stack pointer to this before a call. */
	STACK_ALIGNMENT_BYTES = 16
};

/* A set of registers, such as CALLEE_SAVED_REGISTERS, has this bit for each member. */
#define REGISTER_BIT(number) (UINT32_C(1) << (number))

/*
 * Removes the signature that arm64's pointer authentication puts in the unused high bits of a return address. Keeping
 * 48 bits is enough: Linux gives out higher addresses only on request, and no loader requests them.
 */
static inline uint64_t strip_signature(uint64_t address)
{
#if defined(__aarch64__)
	return address & ((UINT64_C(1) << 48) - 1);
#else
	return address;
#endif
}
