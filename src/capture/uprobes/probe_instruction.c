#include "capture/uprobes/probe_instruction.h"

#include <string.h>

#include "base/array.h"

/* A switch adds its table's entry to a base at most this many instructions before it jumps. */
#define SWITCH_SUM_DISTANCE 4

static int32_t read_word(const uint8_t *bytes)
{
	int32_t word;
	memcpy(&word, bytes, sizeof(word));
	return word;
}

static bool writes_any(const struct instruction *instruction, uint32_t registers)
{
	for (size_t i = 0; i < instruction->effect_count; i++)
		if (instruction->effects[i].kind != EFFECT_STORE &&
		    REGISTER_BIT(instruction->effects[i].operand) & registers)
			return true;
	return false;
}

/* A function pointer is loaded or moved, and never computed. */
static bool holds_sum(ARRAY(const struct probe_instruction) previous, unsigned number)
{
	for (ptrdiff_t i = arrlen(previous) - 1; i >= MAX(0, arrlen(previous) - SWITCH_SUM_DISTANCE); i--)
		if (previous[i].decoded.flow != FLOW_NEXT || writes_any(&previous[i].decoded, REGISTER_BIT(number)))
			return previous[i].adds_registers;
	return false;
}

#if defined(__x86_64__)

/* rdi; and with it rsi and rdx. */
#define FIRST_ARGUMENT_REGISTER (1 << 5)
#define ARGUMENT_REGISTERS (FIRST_ARGUMENT_REGISTER | 1 << 4 | 1 << 1)

struct encoding {
	const uint8_t *opcode;
	uint8_t rex;
	/* A lock, or a segment other than fs and gs. On an indirect jump, ds means that it needs no landing mark. */
	bool has_refused_prefix;
	bool has_size_prefix;
};

static struct encoding skip_prefixes(struct code code, size_t size_bytes)
{
	struct encoding encoding = { .opcode = code.at };
	for (; encoding.opcode + 1 < code.at + size_bytes; encoding.opcode++) {
		uint8_t byte = *encoding.opcode;
		if ((byte & 0xf0) == 0x40)
			encoding.rex = byte;
		else if ((byte & 0xe7) == 0x26 || byte == 0xf0)
			encoding.has_refused_prefix = true;
		else if ((byte & 0xfc) == 0x64 || (byte & 0xfe) == 0xf2)
			encoding.has_size_prefix |= byte == 0x66;
		else
			break;
	}
	return encoding;
}

static bool starts_with(struct code code, const char *bytes, size_t size_bytes)
{
	return code.after_bytes >= size_bytes && memcmp(code.at, bytes, size_bytes) == 0;
}

/* ModRM's middle field, for an opcode that has one. */
static unsigned extension_of(const struct encoding *encoding)
{
	return encoding->opcode[1] >> 3 & 7;
}

static void classify_jump(struct probe_instruction *instruction, const struct encoding *encoding,
                          ARRAY(const struct probe_instruction) previous)
{
	static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	uint8_t modrm = encoding->opcode[1];
	unsigned number = encoding->rex & 1 ? 8 + (modrm & 7) : dwarf_numbers[modrm & 7];
	bool is_switch = encoding->has_refused_prefix || (modrm >> 6 == 3 && holds_sum(previous, number));
	instruction->departure = is_switch ? DEPARTURE_TABLE_JUMP : DEPARTURE_INDIRECT_JUMP;
	/* jmp *table(,%index,8) */
	if (modrm == 0x24 && (encoding->opcode[2] & 0xc7) == 0xc5)
		instruction->table_address = (uint32_t)read_word(encoding->opcode + 3);
}

static enum probe_cost cost_of(const struct probe_instruction *instruction, const struct encoding *encoding)
{
	size_t size_bytes = instruction->decoded.size_bytes;
	enum flow flow = instruction->decoded.flow;
	if (encoding->has_refused_prefix || instruction->departure == DEPARTURE_TRAP ||
	    (encoding->has_size_prefix && flow != FLOW_NEXT))
		return PROBE_NEVER;
	switch (*encoding->opcode) {
	/* The kernel takes some vector instructions for the jumps and pushes that have the same last opcode byte. */
	case 0x62:
	case 0xc4:
	case 0xc5:
	/* Ports, segment registers, interrupts, the flag that steps, and loops whose displacement cannot be moved. */
	case 0x6c ... 0x6f:
	case 0x8e:
	case 0x9c:
	case 0x9d:
	case 0xc7:
	case 0xe0 ... 0xe7:
	case 0xec ... 0xef:
	case 0xf1:
	case 0xfa:
	case 0xfb:
		/* Of 0xc7, only the start of a transaction. */
		return *encoding->opcode == 0xc7 && !extension_of(encoding) ? PROBE_STEPPED : PROBE_NEVER;
	case 0x50 ... 0x57:
		return size_bytes == 1 || (size_bytes == 2 && encoding->rex == 0x41) ? PROBE_EMULATED : PROBE_STEPPED;
	case 0x90:
		return size_bytes == 1 ? PROBE_EMULATED : size_bytes == 5 ? PROBE_NEVER : PROBE_STEPPED;
	case 0x70 ... 0x7f:
	case 0xe8:
	case 0xe9:
	case 0xeb:
		return PROBE_EMULATED;
	case 0x0f:
		/* System instructions; and a five-byte no-op, which becomes a call that overwrites the red zone. */
		if (encoding->opcode[1] < 0x10 || (encoding->opcode[1] & 0xf8) == 0x30 ||
		    (encoding->opcode[1] == 0x1f && size_bytes == 5))
			return PROBE_NEVER;
		return flow == FLOW_BRANCH ? PROBE_EMULATED : PROBE_STEPPED;
	default:
		return PROBE_STEPPED;
	}
}

/* Only for those of which the decoder lists every register that they write. */
static bool keeps_arguments(const struct instruction *decoded, const struct encoding *encoding, uint32_t registers)
{
	const uint8_t *opcode = encoding->opcode;
	switch (*opcode) {
	case 0x38 ... 0x3d:
	case 0x84:
	case 0x85:
	case 0x25:
	case 0xa8:
	case 0xa9:
		return true;
	case 0x80:
		return extension_of(encoding) == 7;
	case 0xf6:
	case 0xf7:
		return extension_of(encoding) == 0;
	case 0xc1:
		/* Shifts of rax, rcx, rbx, and r8 and up. */
		return opcode[1] >> 6 == 3 && (encoding->rex & 1 || (opcode[1] & 7) < 2 || (opcode[1] & 7) == 3);
	case 0x0f:
		/* endbr64 and no-ops. */
		return opcode[1] == 0x1f || (opcode[1] == 0x1e && opcode[2] == 0xfa);
	case 0x01:
	case 0x03:
	case 0x29:
	case 0x31:
	case 0x81:
	case 0x83:
	case 0x89:
	case 0x8b:
	case 0x8d:
	case 0xb8 ... 0xbf:
		return !writes_any(decoded, registers);
	default:
		return false;
	}
}

struct probe_instruction probe_instruction_decode(struct code code, ARRAY(const struct probe_instruction) previous)
{
	struct probe_instruction instruction = { .decoded = instruction_decode(code), .cost = PROBE_NEVER };
	struct instruction *decoded = &instruction.decoded;
	if (starts_with(code, "\x0f\x0b", 2)) {
		decoded->size_bytes = 2;
		instruction.departure = DEPARTURE_TRAP;
	}
	if (!decoded->size_bytes || instruction.departure)
		return instruction;

	struct encoding encoding = skip_prefixes(code, decoded->size_bytes);
	uint8_t opcode = *encoding.opcode;
	/* AMD's XOP and 3DNow!, whose lengths the decoder does not know. */
	if ((opcode == 0x8f && extension_of(&encoding)) || (opcode == 0x0f && (encoding.opcode[1] & 0xfe) == 0x0e))
		return (struct probe_instruction){ .cost = PROBE_NEVER };
	if (opcode == 0xc2 || opcode == 0xc3)
		instruction.departure = DEPARTURE_RETURN;
	else if (opcode == 0xff && extension_of(&encoding) == 4)
		classify_jump(&instruction, &encoding, previous);
	else if (opcode == 0xc8)
		decoded->flow = FLOW_NEXT;
	else if (decoded->flow == FLOW_UNKNOWN)
		instruction.departure = DEPARTURE_TRAP;
	if (opcode == 0xe8)
		instruction.callee_distance_bytes = (int64_t)decoded->size_bytes + read_word(encoding.opcode + 1);
	instruction.adds_registers = (opcode == 0x01 || opcode == 0x03) && encoding.opcode[1] >> 6 == 3;
	instruction.cost = cost_of(&instruction, &encoding);
	instruction.keeps_arguments = keeps_arguments(decoded, &encoding, ARGUMENT_REGISTERS);
	instruction.keeps_first_argument = keeps_arguments(decoded, &encoding, FIRST_ARGUMENT_REGISTER);
	return instruction;
}

bool code_may_call(struct code code, int64_t distance_bytes)
{
	return code.after_bytes >= 5 && *code.at == 0xe8 && 5 + (int64_t)read_word(code.at + 1) == distance_bytes;
}

#else

#define NO_OP 0xd503201f

static int64_t callee_distance(uint32_t word)
{
	return (word & 0xfc000000) == 0x94000000 ? (int64_t)((int32_t)(word << 6) >> 6) * 4 : 0;
}

static bool is_hint(uint32_t word)
{
	return (word & 0xfffff01f) == NO_OP;
}

static enum probe_cost cost_of(const struct probe_instruction *instruction, uint32_t word)
{
	/* Exceptions, system registers and hints; exclusive and atomic accesses; authenticated branches. */
	if (instruction->departure == DEPARTURE_TRAP || (word & 0xfe000000) == 0xd4000000 ||
	    (word & 0x3f000000) == 0x08000000 || (word & 0xfe000800) == 0xd6000800)
		return word == NO_OP ? PROBE_STEPPED : PROBE_NEVER;
	/* ADR and ADRP, and the branches. */
	return (word & 0x1f000000) == 0x10000000 || instruction->decoded.flow != FLOW_NEXT ? PROBE_EMULATED
	                                                                                   : PROBE_STEPPED;
}

struct probe_instruction probe_instruction_decode(struct code code, const struct probe_instruction *previous)
{
	if (code.after_bytes < sizeof(uint32_t))
		return (struct probe_instruction){ .cost = PROBE_NEVER };
	uint32_t word = (uint32_t)read_word(code.at);
	struct probe_instruction instruction = { .decoded = instruction_decode(code),
		                                 .keeps_arguments = is_hint(word),
		                                 .keeps_first_argument = is_hint(word),
		                                 .adds_registers = (word & 0xff000000) == 0x8b000000,
		                                 .callee_distance_bytes = callee_distance(word) };
	if ((word & 0xfffff000) == 0xd65f0000)
		instruction.departure = DEPARTURE_RETURN;
	else if ((word & 0xfefff000) == 0xd61f0000)
		instruction.departure =
			holds_sum(previous, word >> 5 & 31) ? DEPARTURE_TABLE_JUMP : DEPARTURE_INDIRECT_JUMP;
	else if (instruction.decoded.flow == FLOW_UNKNOWN)
		instruction.departure = DEPARTURE_TRAP;
	instruction.cost = cost_of(&instruction, word);
	return instruction;
}

bool code_may_call(struct code code, int64_t distance_bytes)
{
	return code.after_bytes >= sizeof(uint32_t) && callee_distance((uint32_t)read_word(code.at)) == distance_bytes;
}

#endif
