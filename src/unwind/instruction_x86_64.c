#include "unwind/instruction_x86_64.h"

#if defined(__x86_64__)

#include <string.h>

#include "base/memory.h"

enum {
	/* Not counting prefixes. */
	LONGEST_CALL_BYTES = 7
};

/* Whether the code has exactly these bytes at `offset` from its position. */
static bool code_has(struct code code, ptrdiff_t offset, const char *bytes, size_t size_bytes)
{
	return offset >= -(ptrdiff_t)code.before_bytes &&
	       offset + (ptrdiff_t)size_bytes <= (ptrdiff_t)code.after_bytes &&
	       !memcmp(code.at + offset, bytes, size_bytes);
}

#define CODE_HAS(code, offset, literal) code_has(code, offset, literal, sizeof(literal) - 1)

static enum flow flow_of(const ZydisDecodedInstruction *info)
{
	if (info->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return FLOW_UNKNOWN;
	bool is_direct = info->raw.imm[0].is_relative;
	switch (info->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_JMP:
		/* An indirect jump with a rip-relative operand goes through the GOT. */
		return is_direct ? FLOW_JUMP : info->attributes & ZYDIS_ATTRIB_IS_RELATIVE ? FLOW_RETURN : FLOW_UNKNOWN;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return FLOW_UNKNOWN;
	default:
		return is_direct ? FLOW_BRANCH : FLOW_NEXT;
	}
}

struct instruction x86_control_flow(const struct x86_instruction *decoded)
{
	const ZydisDecodedInstruction *info = &decoded->info;
	enum flow flow = flow_of(info);
	bool has_destination = flow == FLOW_JUMP || flow == FLOW_BRANCH;
	return (struct instruction){ .size_bytes = info->length,
		                     .flow = flow,
		                     .distance_bytes = has_destination ? info->length + info->raw.imm[0].value.s : 0 };
}

/* The DWARF number of a whole 64-bit general register, or -1. */
static int word_register(ZydisRegister name)
{
	return name >= ZYDIS_REGISTER_RAX ? x86_register_number(name) : -1;
}

static int word_register_operand(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? word_register(operand->reg.value) : -1;
}

/* For a memory operand whose address is one register plus a constant, that register's DWARF number. Otherwise -1. */
static int base_register_of(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
	    operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
		return -1;
	return word_register(operand->mem.base);
}

/* Adds the effect only if both of its registers are valid, that is, not -1. */
static void add_effect(struct instruction *instruction, enum effect_kind kind, int operand, int base, int64_t offset)
{
	if (operand >= 0 && base >= 0)
		instruction_add_effect(instruction, kind, (unsigned)operand, (unsigned)base, offset);
}

static void add_push(struct instruction *instruction, int number, int64_t size_bytes)
{
	add_effect(instruction, EFFECT_STORE, number, REGISTER_SP, -size_bytes);
	add_effect(instruction, EFFECT_ASSIGN, REGISTER_SP, REGISTER_SP, -size_bytes);
}

static void add_pop(struct instruction *instruction, int number, int64_t size_bytes)
{
	add_effect(instruction, EFFECT_ASSIGN, REGISTER_SP, REGISTER_SP, size_bytes);
	add_effect(instruction, EFFECT_LOAD, number, REGISTER_SP, -size_bytes);
}

static void add_move(struct instruction *instruction, const ZydisDecodedOperand *to, const ZydisDecodedOperand *from)
{
	int to_register = word_register_operand(to), from_register = word_register_operand(from);
	if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
		add_effect(instruction, EFFECT_LOAD, to_register, base_register_of(from), from->mem.disp.value);
	else if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		add_effect(instruction, EFFECT_STORE, from_register, base_register_of(to), to->mem.disp.value);
	else
		add_effect(instruction, EFFECT_ASSIGN, to_register, from_register, 0);
}

static void add_sum(struct instruction *instruction, const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
                    bool subtracts)
{
	int number = word_register_operand(to);
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		add_effect(instruction, EFFECT_ASSIGN, number, number,
		           subtracts ? -from->imm.value.s : from->imm.value.s);
	else if (number == REGISTER_SP)
		add_effect(instruction, subtracts ? EFFECT_SUBTRACT : EFFECT_ADD, number, word_register_operand(from),
		           0);
}

static void add_effects(struct instruction *instruction, const struct x86_instruction *decoded)
{
	const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
	int64_t width_bytes = decoded->info.operand_width / 8;
	switch (decoded->info.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		add_push(instruction, word_register_operand(first), width_bytes);
		break;
	case ZYDIS_MNEMONIC_POP:
		add_pop(instruction, word_register_operand(first), width_bytes);
		break;
	case ZYDIS_MNEMONIC_PUSHFQ:
		add_push(instruction, -1, WORD_BYTES);
		break;
	case ZYDIS_MNEMONIC_POPFQ:
		add_pop(instruction, -1, WORD_BYTES);
		break;
	case ZYDIS_MNEMONIC_ENTER:
		/* The second operand is a nesting level, which no compiler uses. */
		if (width_bytes != WORD_BYTES || second->imm.value.u)
			break;
		add_effect(instruction, EFFECT_STORE, REGISTER_FP, REGISTER_SP, -WORD_BYTES);
		add_effect(instruction, EFFECT_ASSIGN, REGISTER_FP, REGISTER_SP, -WORD_BYTES);
		add_effect(instruction, EFFECT_ASSIGN, REGISTER_SP, REGISTER_SP, -WORD_BYTES - first->imm.value.s);
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		if (width_bytes != WORD_BYTES)
			break;
		add_effect(instruction, EFFECT_ASSIGN, REGISTER_SP, REGISTER_FP, 0);
		add_pop(instruction, REGISTER_FP, WORD_BYTES);
		break;
	case ZYDIS_MNEMONIC_MOV:
		add_move(instruction, first, second);
		break;
	case ZYDIS_MNEMONIC_LEA:
		add_effect(instruction, EFFECT_ASSIGN, word_register_operand(first), base_register_of(second),
		           second->mem.disp.value);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		add_sum(instruction, first, second, decoded->info.mnemonic == ZYDIS_MNEMONIC_SUB);
		break;
	default:
		break;
	}
}

/* The general registers that the instruction writes, wholly or in part, and that none of its effects sets. */
static uint32_t find_clobbered(const struct instruction *instruction, const struct x86_instruction *decoded)
{
	uint32_t written = 0;
	for (unsigned i = 0; i < decoded->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		int number = x86_register_number(operand->reg.value);
		if (number >= 0)
			written |= REGISTER_BIT(number);
	}
	for (size_t i = 0; i < instruction->effect_count; i++)
		if (instruction->effects[i].kind != EFFECT_STORE)
			written &= ~REGISTER_BIT(instruction->effects[i].operand);
	return written;
}

/*
 * The size of a VEX-encoded instruction that Zydis 4.0 does not know, such as those of AVX-IFMA, SHA512, SM3 and SM4,
 * or 0. All instructions of one opcode map have the same form, so Zydis is asked about a known one with the same
 * operand bytes: vpshufb for map 2, and vpalignr for map 3. CMPccXADD is left out, as it writes a general register.
 */
static size_t size_of_new_vector_instruction(struct code code)
{
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size_bytes = MIN(code.after_bytes, sizeof(bytes));
	if (size_bytes < 5 || code.at[0] != 0xc4)
		return 0;
	memcpy(bytes, code.at, size_bytes);
	unsigned map = bytes[1] & 0x1f;
	if ((map != 2 && map != 3) || bytes[3] >= 0xe0)
		return 0;
	/* The low two bits select the prefix 0x66. */
	bytes[2] = (bytes[2] & ~3) | 1;
	bytes[3] = map == 2 ? 0x00 : 0x0f;
	struct x86_instruction known;
	return x86_decode(bytes, size_bytes, &known) ? known.info.length : 0;
}

/* The size of one of VIA's PadLock instructions, or 0. They are 0f a6 or 0f a7 and one byte, mostly after `rep`. */
static size_t size_of_padlock_instruction(struct code code)
{
	ptrdiff_t start = CODE_HAS(code, 0, "\xf3") || CODE_HAS(code, 0, "\xf2");
	bool has_opcode = CODE_HAS(code, start, "\x0f\xa6") || CODE_HAS(code, start, "\x0f\xa7");
	size_t size_bytes = (size_t)start + 3;
	return has_opcode && size_bytes <= code.after_bytes && code.at[start + 2] >= 0xc0 ? size_bytes : 0;
}

static struct instruction decode_without_zydis(struct code code)
{
	/* rax, rdx, rcx, rsi and rdi */
	const uint32_t padlock_registers = 0x37;
	size_t size_bytes = size_of_padlock_instruction(code);
	if (size_bytes)
		return (struct instruction){ .size_bytes = size_bytes, .clobbered = padlock_registers };
	size_bytes = size_of_new_vector_instruction(code);
	return (struct instruction){ .size_bytes = size_bytes, .flow = size_bytes ? FLOW_NEXT : FLOW_UNKNOWN };
}

/* Whether the bytes before the position can be read as `pop`, `leave` or `add $N, %rsp`. */
static bool follows_epilogue(struct code code)
{
	return (code.before_bytes && (code.at[-1] & 0xf8) == 0x58) || CODE_HAS(code, -1, "\xc9") ||
	       CODE_HAS(code, -4, "\x48\x83\xc4") || CODE_HAS(code, -7, "\x48\x81\xc4");
}

struct instruction instruction_decode(struct code code)
{
	struct x86_instruction decoded;
	if (!x86_decode(code.at, code.after_bytes, &decoded))
		return decode_without_zydis(code);
	struct instruction instruction = x86_control_flow(&decoded);
	if (decoded.info.mnemonic == ZYDIS_MNEMONIC_RET)
		instruction.popped_bytes = (uint16_t)decoded.info.raw.imm[0].value.u;
	instruction.is_no_operation = decoded.info.mnemonic == ZYDIS_MNEMONIC_NOP;
	instruction.is_indirect_jump = instruction.flow == FLOW_UNKNOWN && decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP;
	instruction.follows_epilogue = instruction.is_indirect_jump && follows_epilogue(code);
	/*
	 * The first entry of a PLT is `push slot(%rip); jmp *slot(%rip)`. It enters the dynamic loader with two extra
	 * words on the stack, which the loader pops.
	 */
	if (instruction.flow == FLOW_RETURN && decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP &&
	    CODE_HAS(code, -6, "\xff\x35"))
		add_effect(&instruction, EFFECT_ASSIGN, REGISTER_SP, REGISTER_SP, 2 * WORD_BYTES);
	if (instruction.flow != FLOW_NEXT)
		return instruction;
	if (!x86_decode_operands(&decoded))
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	add_effects(&instruction, &decoded);
	instruction.clobbered = find_clobbered(&instruction, &decoded);
	return instruction;
}

bool code_follows_call(struct code code)
{
	/* x86 cannot be decoded backwards, so try each position that has the opcode of a direct or indirect call. */
	if (CODE_HAS(code, -5, "\xe8"))
		return true;
	for (size_t size_bytes = 2; size_bytes <= MIN(code.before_bytes, LONGEST_CALL_BYTES); size_bytes++) {
		const uint8_t *start = code.at - size_bytes;
		struct x86_instruction call;
		if (*start == 0xff && x86_decode(start, size_bytes, &call) && call.info.length == size_bytes &&
		    flow_of(&call.info) == FLOW_CALL)
			return true;
	}
	return false;
}

bool code_follows_clone(struct code code)
{
	enum {
		AFTER_BYTES = 16,
		SETUP_BYTES = 40
	};
	for (ptrdiff_t syscall = -2; syscall >= -AFTER_BYTES; syscall--) {
		if (!CODE_HAS(code, syscall, "\x0f\x05"))
			continue;
		/* Look for the number of clone (0x38) or clone3 (0x1b3) being moved into eax. musl moves it into al. */
		for (ptrdiff_t at = syscall - 2; at >= syscall - SETUP_BYTES; at--)
			if (CODE_HAS(code, at, "\xb8\x38\0\0\0") || CODE_HAS(code, at, "\xb8\xb3\x01\0\0") ||
			    CODE_HAS(code, at, "\x31\xc0\xb0\x38"))
				return true;
	}
	return false;
}

/* `push %rbp`, followed by one of the encodings of `mov %rsp, %rbp` or `sub $N, %rsp`. */
bool code_is_prologue(struct code code)
{
	return CODE_HAS(code, 0, "\x55\x48") && (CODE_HAS(code, 2, "\x89\xe5") || CODE_HAS(code, 2, "\x8b\xec") ||
	                                         CODE_HAS(code, 2, "\x83\xec") || CODE_HAS(code, 2, "\x81\xec"));
}

bool code_is_signal_return(struct code code)
{
	/*
	 * The trampoline is `mov $15, %rax; syscall`. A thread may be at either instruction or, while it is in the
	 * kernel, just after both.
	 */
	static const ptrdiff_t starts[] = { 0, -7, -9 };
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (CODE_HAS(code, starts[i], "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"))
			return true;
	return CODE_HAS(code, 0, "\xb8\x0f\0\0\0\x0f\x05");
}

bool code_is_coroutine_end(struct code code)
{
	ptrdiff_t start = CODE_HAS(code, 0, "\xf3\x0f\x1e\xfa") ? 4 : 0;
	/* After any endbr64, glibc has `mov %rbx, %rsp; mov (%rsp), %rdi`, and Boost `xor %rdi, %rdi; call _exit`. */
	return CODE_HAS(code, start, "\x48\x89\xdc\x48\x8b\x3c\x24") || CODE_HAS(code, start, "\x48\x31\xff\xe8");
}

#endif
