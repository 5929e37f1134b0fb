/*
 * Decodes 64-bit x86 machine code with Zydis. Only this module calls Zydis's decoder, so the unwinder and the code that
 * places uprobes agree on where each instruction ends. Thread-safe. On other processors this header declares nothing.
 */
#pragma once

#if defined(__x86_64__)

#include <Zydis/DecoderTypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct x86_instruction {
	ZydisDecodedInstruction info;
	/* Only x86_decode_operands() fills this in. The explicit operands come first, the destination foremost. */
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	/* Private: what Zydis needs in order to decode the operands later. */
	ZydisDecoderContext context;
};

/*
 * Decodes the instruction that starts at `bytes`, except for its operands. Returns false if the bytes are invalid or
 * truncated, or if the instruction is newer than the installed Zydis.
 */
bool x86_decode(const uint8_t *bytes, size_t size_bytes, struct x86_instruction *instruction);

/* Adds the operands to a decoded instruction, implicit ones too. It is a separate step because it is slow. */
bool x86_decode_operands(struct x86_instruction *instruction);

/* The DWARF number of a general register or of any part of one (rax, eax, ah). Any other register gives -1. */
int x86_register_number(ZydisRegister name);

#endif
