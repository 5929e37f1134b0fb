/* Checks inferred rules against the CFI throughout the C library, and on short sequences of unusual instructions. */
#include <dlfcn.h>
#include <fcntl.h>

#include "binary/elf/elf.h"
#include "binary/functions.h"
#include "tests/support/testing.h"
#include "unwind/cfi.h"
#include "unwind/inference.h"

struct inference_counts {
	unsigned comparable;
	unsigned inferred;
	unsigned wrong;
};

static void compare(struct inference_counts *counts, const struct rule *expected, struct rule *inferred)
{
	counts->comparable++;
	counts->inferred += inferred != NULL;
	/*
	 * In a function with a frame pointer, the CFA can be based on either register, and such rules cannot be
	 * compared.
	 */
	if (inferred && inferred->cfa_register == expected->cfa_register)
		counts->wrong += inferred->cfa_offset != expected->cfa_offset;
	if (inferred)
		rule_release(inferred);
}

static bool is_padding(struct code code, struct instruction instruction)
{
	const uint8_t *opcode = code.at + strspn((const char *)code.at, "\x66\x2e");
	return !HAS_LINK_REGISTER ? opcode[0] == 0x90 || !memcmp(opcode, "\x0f\x1f", 2)
	                          : !memcmp(code.at, "\x1f\x20\x03\xd5", instruction.size_bytes);
}

static void compare_function(struct binary *binary, Dwarf_CFI *cfi, const struct function_symbol *function,
                             struct inference_counts *from_return, struct inference_counts *from_start)
{
	size_t size_bytes;
	const uint8_t *start = binary_bytes_at(binary, function->address, &size_bytes);
	struct instruction instruction = { 0 };
	for (size_t offset = 0; offset < MIN(function->size_bytes, 400); offset += instruction.size_bytes) {
		struct code code = { start + offset, offset, size_bytes - offset };
		bool after_call = instruction.flow == FLOW_CALL;
		instruction = instruction_decode(code);
		struct rule expected, inferred;
		if (!instruction.size_bytes || !cfi_find_rule(cfi, function->address + offset, &expected))
			return;
		if (expected.kind == RULE_OFFSETS && !is_padding(code, instruction)) {
			struct inference_request request = { .code = code, .after_call = after_call };
			compare(from_return, &expected, infer_from_return(&request, &inferred) ? &inferred : NULL);
			compare(from_start, &expected,
			        infer_from_start(&request, offset, &inferred) ? &inferred : NULL);
		}
		rule_release(&expected);
	}
}

static void check_counts(const char *name, struct inference_counts counts)
{
	print_message("from the %s: %u addresses, %u inferred, %u wrongly\n", name, counts.comparable, counts.inferred,
	              counts.wrong);
	assert_true(counts.comparable > 5000);
	assert_between(counts.inferred, 0.9 * counts.comparable, counts.comparable);
	assert_between(counts.wrong, 0, 0.005 * counts.comparable);
}

TEST(inferred_rules_agree_with_the_cfi_of_the_c_library)
{
	Dl_info libc;
	assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc));
	AUTO_CLOSE int fd = open(libc.dli_fname, O_RDONLY | O_CLOEXEC);
	AUTO(binary_free) struct binary *binary = NULL;
	assert_ok(binary_open(fd, &binary));
	AUTO(elf_end) Elf *elf = binary_elf(binary);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);

	struct inference_counts from_return = { 0 }, from_start = { 0 };
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(binary);
	for (size_t i = 0; i < arrlenu(functions); i += 4)
		compare_function(binary, cfi, &functions[i], &from_return, &from_start);
	dwarf_cfi_end(cfi);
	check_counts("return", from_return);
	check_counts("start", from_start);
}

#if defined(__x86_64__)
#define CODE(literal) ((struct code){ .at = (const uint8_t *)(literal), .after_bytes = sizeof(literal) - 1 })

/* The distance from the stack pointer to the CFA at the start of the code, or -1 if no such rule is inferred. */
static int32_t infer_cfa_offset(struct code code)
{
	struct rule rule = { 0 };
	infer_from_return(&(struct inference_request){ .code = code }, &rule);
	int32_t offset = rule.kind == RULE_OFFSETS && rule.cfa_register == REGISTER_SP ? rule.cfa_offset : -1;
	rule_release(&rule);
	return offset;
}

TEST(every_way_to_move_the_stack_pointer_is_followed)
{
	/* Each sequence ends in ret, which pops 8 more bytes. */
	assert_int_equal(infer_cfa_offset(CODE("\x66\x58\xc3")), 8 + 2);                     /* pop %ax */
	assert_int_equal(infer_cfa_offset(CODE("\x0f\xa1\xc3")), 8 + 8);                     /* pop %fs */
	assert_int_equal(infer_cfa_offset(CODE("\xc8\x10\0\0\x48\x83\xc4\x10\x5d\xc3")), 8); /* enter $16; add; pop */
	assert_int_equal(infer_cfa_offset(CODE("\x0f\x05\x5b\xc3")), 8 + 8);                 /* syscall; pop %rbx */
	/* mov %rsp, %rax; add $0x1000, %rax; mov %rax, %rsp */
	assert_int_equal(infer_cfa_offset(CODE("\x48\x89\xe0\x48\x05\0\x10\0\0\x48\x89\xc4\xc3")), 8 + 0x1000);
}

TEST(no_rule_is_inferred_where_the_stack_pointer_gets_an_unknown_value)
{
	assert_int_equal(infer_cfa_offset(CODE("\x48\x0f\x45\xe0\xc3")), -1); /* cmovne %rax, %rsp */
	assert_int_equal(infer_cfa_offset(CODE("\x48\x94\xc3")), -1);         /* xchg %rax, %rsp */
	assert_int_equal(infer_cfa_offset(CODE("\x48\x8d\x24\x04\xc3")), -1); /* lea (%rsp,%rax), %rsp */
}

TEST(a_loop_that_moves_the_stack_pointer_gives_no_rule)
{
	/* 1: sub $0x1000, %rsp; cmp %r11, %rsp; jne 1b; add $0x3000, %rsp; ret */
	assert_int_equal(infer_cfa_offset(CODE("\x48\x81\xec\0\x10\0\0\x4c\x39\xdc\x75\xf4\x48\x81\xc4\0\x30\0\0\xc3")),
	                 -1);
}

TEST(a_word_that_the_prologue_has_yet_to_push_is_not_read_from_the_stack)
{
	/* push %r10; mov -8(%rbp), %rsp; ret */
	struct rule rule;
	assert_false(
		infer_from_return(&(struct inference_request){ .code = CODE("\x41\x52\x48\x8b\x65\xf8\xc3") }, &rule));
}

TEST(a_return_may_remove_its_arguments)
{
	assert_int_equal(infer_cfa_offset(CODE("\xc2\x10\0")), 8 + 16); /* ret $16 */
}

TEST(instructions_that_are_newer_than_the_decoder_are_passed)
{
	/* Each is followed by pop %rbx; ret. */
	assert_int_equal(infer_cfa_offset(CODE("\xc4\xe2\xf5\xb4\xc2\x5b\xc3")),
	                 16); /* {vex} vpmadd52luq %ymm2, %ymm1, %ymm0 */
	assert_int_equal(infer_cfa_offset(CODE("\xc4\xe2\xf5\xb5\x44\x24\x20\x5b\xc3")),
	                 16); /* {vex} vpmadd52huq 32(%rsp), ... */
	assert_int_equal(infer_cfa_offset(CODE("\xc4\xe3\x71\xde\xc2\x07\x5b\xc3")),
	                 16); /* vsm3rnds2 $7, %xmm2, %xmm1, %xmm0 */
	assert_int_equal(infer_cfa_offset(CODE("\xf3\x0f\xa7\xd0\x5b\xc3")), 16); /* rep xcryptcbc */
}

TEST(a_thread_local_load_does_not_read_the_stack)
{
	assert_int_equal(instruction_decode(CODE("\x48\x8b\x1c\x24")).effect_count, 1); /* mov (%rsp), %rbx */
	struct instruction load = instruction_decode(CODE("\x64\x48\x8b\x1c\x24"));     /* mov %fs:(%rsp), %rbx */
	assert_int_equal(load.effect_count, 0);
	assert_int_equal(load.clobbered, REGISTER_BIT(3));
}

TEST(invalid_and_truncated_instructions_have_no_length)
{
	assert_int_equal(instruction_decode(CODE("\x48\x83\xc4")).size_bytes, 0);
	assert_int_equal(instruction_decode(CODE("\xf0\x90")).size_bytes, 0);             /* lock nop */
	assert_int_equal(instruction_decode(CODE("\xc5\xf8\x85\0\0\0\0")).size_bytes, 0); /* Knights Corner's jknzd */
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(inferred_rules_agree_with_the_cfi_of_the_c_library),
#if defined(__x86_64__)
		cmocka_unit_test(every_way_to_move_the_stack_pointer_is_followed),
		cmocka_unit_test(no_rule_is_inferred_where_the_stack_pointer_gets_an_unknown_value),
		cmocka_unit_test(a_loop_that_moves_the_stack_pointer_gives_no_rule),
		cmocka_unit_test(a_word_that_the_prologue_has_yet_to_push_is_not_read_from_the_stack),
		cmocka_unit_test(a_return_may_remove_its_arguments),
		cmocka_unit_test(instructions_that_are_newer_than_the_decoder_are_passed),
		cmocka_unit_test(a_thread_local_load_does_not_read_the_stack),
		cmocka_unit_test(invalid_and_truncated_instructions_have_no_length),
#endif
	};
	return RUN_TESTS(tests);
}
