/* Checks the evaluator of DWARF expressions, with a stack of two words and one known register. */
#include <dwarf.h>

#include "tests/support/testing.h"
#include "unwind/expression.h"

enum {
	STACK = 0x1000,
	CFA = 0x1008,
	BIAS = 0x5000
};

static bool evaluate(Dwarf_Op *operations, size_t count, uint64_t *value)
{
	const uint64_t words[] = { 0x1122334455667788, 42 };
	struct stack_piece piece = { STACK, sizeof(words), (const uint8_t *)words };
	struct snapshot snapshot = { .pieces = &piece, .piece_count = 1 };
	struct stack_memory memory = { .snapshot = &snapshot };
	struct registers registers = { 0 };
	register_write(&registers, 3, STACK);
	/* Branches count in bytes, so give every operation the three bytes that a branch has. */
	for (size_t i = 0; i < count; i++)
		operations[i].offset = 3 * i;
	return expression_value((struct expression){ operations, count },
	                        &(struct expression_scope){ &registers, &memory, CFA, BIAS }, value);
}

#define OP(name) WITH(name, 0)
#define WITH(name, operand) ((Dwarf_Op){ .atom = DW_OP_##name, .number = (Dwarf_Word)(operand) })
#define NUMBER(value) WITH(consts, value)
#define EVALUATE(value, ...) evaluate((Dwarf_Op[]){ __VA_ARGS__ }, COUNT_OF(((Dwarf_Op[]){ __VA_ARGS__ })), value)
#define EXPECT(expected, ...) (assert_true(EVALUATE(&value, __VA_ARGS__)), assert_int_equal(value, expected))
#define EXPECT_FAILURE(...) assert_false(EVALUATE(&value, __VA_ARGS__))

TEST(binary_operations_take_the_deeper_operand_first)
{
	const int64_t cases[][4] = {
		{ 7, DW_OP_minus, 2, 5 },
		{ -7, DW_OP_div, 2, -3 },
		{ 7, DW_OP_mod, 4, 3 },
		{ 7, DW_OP_mul, 3, 21 },
		{ 6, DW_OP_and, 3, 2 },
		{ 6, DW_OP_or, 3, 7 },
		{ 6, DW_OP_xor, 3, 5 },
		{ 6, DW_OP_plus, 3, 9 },
		{ 1, DW_OP_shl, 3, 8 },
		{ -1, DW_OP_shr, 63, 1 },
		{ -8, DW_OP_shra, 2, -2 },
		{ 1, DW_OP_shl, 64, 0 },
		{ -1, DW_OP_lt, 0, 1 },
		{ 0, DW_OP_le, 0, 1 },
		{ -1, DW_OP_gt, 0, 0 },
		{ 11, DW_OP_ge, 11, 1 },
		{ 1, DW_OP_eq, 2, 0 },
		{ 1, DW_OP_ne, 2, 1 },
		{ INT64_MIN, DW_OP_div, -1, INT64_MIN },
	};
	uint64_t value;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		EXPECT(cases[i][3], NUMBER(cases[i][0]), NUMBER(cases[i][2]), ((Dwarf_Op){ .atom = cases[i][1] }));
}

TEST(the_stack_can_be_rearranged)
{
	uint64_t value;
	EXPECT(-4, OP(lit5), OP(lit1), OP(swap), OP(minus));
	EXPECT(2, OP(lit1), OP(lit2), OP(lit3), OP(rot));
	EXPECT(3, OP(lit1), OP(lit2), OP(lit3), OP(rot), OP(drop), OP(drop));
	EXPECT(1, OP(lit1), OP(lit2), OP(lit3), WITH(pick, 2));
	EXPECT(4, OP(lit2), OP(lit9), OP(over), OP(dup), OP(plus));
	EXPECT(~5, OP(lit5), OP(neg), OP(abs), OP(not ));
}

TEST(operations_read_registers_memory_and_the_load_bias)
{
	uint64_t value;
	EXPECT(42, WITH(breg3, 8), OP(deref));
	EXPECT(0x7788, OP(call_frame_cfa), WITH(plus_uconst, -8), WITH(deref_size, 2));
	EXPECT(BIAS + 16, WITH(addr, 16));
}

TEST(branches_go_forwards_and_backwards)
{
	uint64_t value;
	EXPECT(1, OP(lit1), WITH(skip, 3), OP(lit2));
	EXPECT(0, OP(lit5), OP(lit1), OP(minus), OP(dup), WITH(bra, -12));
}

TEST(malformed_endless_or_unreadable_expressions_fail)
{
	uint64_t value;
	EXPECT_FAILURE(OP(nop));
	EXPECT_FAILURE(OP(lit1), OP(plus));
	EXPECT_FAILURE(OP(lit1), OP(lit1), OP(rot));
	EXPECT_FAILURE(OP(lit1), OP(lit0), OP(div));
	EXPECT_FAILURE(OP(breg4));
	EXPECT_FAILURE(WITH(regx, 1000));
	EXPECT_FAILURE(WITH(breg3, 9), OP(deref));
	EXPECT_FAILURE(OP(lit1), OP(lit1), OP(call2));
	EXPECT_FAILURE(OP(lit1), WITH(skip, -6));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(binary_operations_take_the_deeper_operand_first),
		cmocka_unit_test(the_stack_can_be_rearranged),
		cmocka_unit_test(operations_read_registers_memory_and_the_load_bias),
		cmocka_unit_test(branches_go_forwards_and_backwards),
		cmocka_unit_test(malformed_endless_or_unreadable_expressions_fail),
	};
	return RUN_TESTS(tests);
}
