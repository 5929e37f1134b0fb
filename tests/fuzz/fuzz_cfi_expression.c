/*
 * Fuzzes the way from call frame information to a caller's registers. The input is used in two ways. As the CFA
 * instructions of one .eh_frame entry, it goes through libdw, becomes a rule, and is applied to a made-up stack. As a
 * list of DWARF operations, it goes straight to the evaluator, which so also gets lists that libdw would reject.
 */
#include <dwarf.h>
#include <gelf.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "tests/fuzz/fuzz.h"
#include "unwind/cfi.h"
#include "unwind/cfi_memory.h"
#include "unwind/expression.h"

#define SECTION_NAMES "\0.eh_frame"

enum {
	STACK_ADDRESS = 0x1000,
	STACK_WORDS = 128,
	FUNCTION_ADDRESS = 0x4000,
	FUNCTION_BYTES = 8,
	BIAS = 0x10000,
	PROGRAM_LIMIT_BYTES = 512,
};

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
void *__libc_realloc(void *memory, size_t size_bytes);
/* Only a build with AddressSanitizer has this. */
__attribute__((weak)) void *__interceptor_realloc(void *memory, size_t size_bytes);

/* Enforces the limit on libdw's rows, as spperf's own allocator does. */
void *realloc(void *memory, size_t size_bytes)
{
	if (!cfi_memory_allows(size_bytes))
		return NULL;
	return (__interceptor_realloc ?: __libc_realloc)(memory, size_bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */

/* An .eh_frame with one CIE and one FDE. The padding after a short program is DW_CFA_nop. */
struct __attribute__((packed)) frame_section {
	uint32_t cie_length;
	uint32_t cie_id;
	uint8_t cie[12];
	uint32_t fde_length;
	uint32_t cie_distance;
	uint64_t function_address;
	uint64_t function_bytes;
	uint8_t program[PROGRAM_LIMIT_BYTES];
	uint32_t terminator;
};

struct frame_file {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	struct frame_section frames;
	char names[sizeof(SECTION_NAMES)];
};

/* A stopped thread whose registers and stack words all point into its stack, which is copied in two pieces. */
struct fake_thread {
	uint64_t words[STACK_WORDS];
	struct stack_piece pieces[2];
	struct snapshot snapshot;
	struct stack_memory memory;
	struct registers registers;
};

static void fake_thread_init(struct fake_thread *thread)
{
	*thread = (struct fake_thread){ .snapshot = { .pieces = thread->pieces, .piece_count = 2 },
		                        .memory = { .snapshot = &thread->snapshot } };
	for (size_t i = 0; i < STACK_WORDS; i++)
		thread->words[i] = STACK_ADDRESS + i * 37 % STACK_WORDS * WORD_BYTES;
	size_t half_bytes = sizeof(thread->words) / 2;
	for (size_t i = 0; i < 2; i++)
		thread->pieces[i] = (struct stack_piece){ STACK_ADDRESS + i * half_bytes, half_bytes,
			                                  (const uint8_t *)thread->words + i * half_bytes };
	/* Register 0 stays unknown. */
	for (unsigned number = 1; number < REGISTER_COUNT; number++)
		register_write(&thread->registers, number, STACK_ADDRESS + number * WORD_BYTES);
}

static struct frame_section frame_section_with(const uint8_t *program, size_t size_bytes)
{
	size_t fde_offset = offsetof(struct frame_section, fde_length);
	struct frame_section frames = {
		.cie_length = fde_offset - sizeof(uint32_t),
		/* Version 1, no augmentation, code and data alignments of 1 and -8, and the return address's column. */
		.cie = { 1, 0, 1, 0x78, REGISTER_RETURN, DW_CFA_def_cfa, REGISTER_SP, WORD_BYTES,
		         DW_CFA_offset | REGISTER_RETURN, 1 },
		.fde_length = offsetof(struct frame_section, terminator) - fde_offset - sizeof(uint32_t),
		.cie_distance = offsetof(struct frame_section, cie_distance),
		.function_address = FUNCTION_ADDRESS,
		.function_bytes = FUNCTION_BYTES,
	};
	memcpy(frames.program, program, MIN(size_bytes, sizeof(frames.program)));
	return frames;
}

static struct frame_file frame_file_with(const uint8_t *program, size_t size_bytes)
{
	return (struct frame_file){
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		            .e_type = ET_DYN,
		            .e_machine = HAS_LINK_REGISTER ? EM_AARCH64 : EM_X86_64,
		            .e_version = EV_CURRENT,
		            .e_shoff = offsetof(struct frame_file, sections),
		            .e_ehsize = sizeof(Elf64_Ehdr),
		            .e_shentsize = sizeof(Elf64_Shdr),
		            .e_shnum = 3,
		            .e_shstrndx = 1 },
		.sections[1] = { .sh_type = SHT_STRTAB,
		                 .sh_offset = offsetof(struct frame_file, names),
		                 .sh_size = sizeof(SECTION_NAMES) },
		.sections[2] = { .sh_name = 1,
		                 .sh_type = SHT_PROGBITS,
		                 .sh_offset = offsetof(struct frame_file, frames),
		                 .sh_size = sizeof(struct frame_section) },
		.frames = frame_section_with(program, size_bytes),
		.names = SECTION_NAMES,
	};
}

/* Applies the rule for a few frames, so that it also meets registers that an earlier step has left unknown. */
static void apply_rule(const struct rule *rule)
{
	struct fake_thread thread;
	fake_thread_init(&thread);
	uint64_t caller_pc;
	for (int i = 0; i < 3 && rule_apply(rule, BIAS, &thread.memory, &thread.registers, &caller_pc); i++)
		FUZZ_CHECK((uint64_t)thread.registers.known >> REGISTER_COUNT == 0 &&
		           !(thread.registers.known & REGISTER_BIT(REGISTER_RETURN)));
}

/* Returns the number of addresses that have a rule. */
static unsigned unwind_with(const uint8_t *program, size_t size_bytes)
{
	struct frame_file file = frame_file_with(program, size_bytes);
	Elf *elf = elf_memory((char *)&file, sizeof(file));
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	FUZZ_CHECK(cfi);
	unsigned rule_count = 0;
	for (uint64_t offset = 0; offset < FUNCTION_BYTES; offset += FUNCTION_BYTES / 2) {
		struct rule rule;
		if (!cfi_find_rule(cfi, FUNCTION_ADDRESS + offset, &rule))
			continue;
		FUZZ_CHECK(rule.kind == RULE_OFFSETS || rule.kind == RULE_EXPRESSIONS || rule.kind == RULE_ROOT);
		apply_rule(&rule);
		rule_release(&rule);
		rule_count++;
	}
	dwarf_cfi_end(cfi);
	elf_end(elf);
	return rule_count;
}

/* Each operation is its opcode and a varint with the operand, whose sign is in its lowest bit. */
static void evaluate(struct cursor input)
{
	AUTO_ARRAY(Dwarf_Op) operations = NULL;
	while (input.left) {
		/* The offsets are as if each operation had the three bytes of a branch. */
		Dwarf_Op operation = { .atom = (uint8_t)cursor_fixed(&input, 1), .offset = 3 * arrlenu(operations) };
		uint64_t operand = cursor_varint(&input);
		operation.number = operation.number2 = operand >> 1 ^ -(operand & 1);
		arrput(operations, operation);
	}
	struct fake_thread thread;
	fake_thread_init(&thread);
	struct expression expression = { operations, arrlenu(operations) };
	struct expression_scope scope = { &thread.registers, &thread.memory, STACK_ADDRESS, BIAS };
	uint64_t value;
	bool has_value = expression_value(expression, &scope, &value);
	FUZZ_CHECK(!expression_contents(expression, &scope, &value) || has_value);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	static bool is_set_up;
	if (!is_set_up) {
		elf_version(EV_CURRENT);
		/* If libdw rejected the file around the program, no input would reach the code under test. */
		FUZZ_CHECK(unwind_with((const uint8_t[]){ DW_CFA_nop }, 1) > 0);
		/* Register 2^21 would need a row of 32 MB. */
		FUZZ_CHECK(unwind_with((const uint8_t[]){ DW_CFA_undefined, 0x80, 0x80, 0x80, 1 }, 5) == 0);
		is_set_up = true;
	}
	unwind_with(bytes, size_bytes);
	evaluate(cursor_over(bytes, size_bytes));
	return 0;
}
