/* Tests the decoders of V8's tables, and finding the shape of a frame. */
#include "runtime/v8/frame_shape.h"
#include "runtime/v8/positions.h"
#include "tests/support/testing.h"

#define BYTES(literal) cursor_over(literal, sizeof(literal) - 1)

/* Interpreted frames with 6 and 4 operands, a value, two ways to begin, two more values, and the repetition. */
static const struct v8_translation_format format = { "64033121", 3, 4 };

static void check_three_rows(struct cursor table, bool has_flags)
{
	AUTO_ARRAY(struct v8_position_row) rows = v8_positions_decode(table, has_flags);
	assert_int_equal(v8_positions_find(rows, -1).script_offset, -1);
	assert_int_equal(v8_positions_find(rows, 0).script_offset, 10);
	assert_int_equal(v8_positions_find(rows, 3).script_offset, 10);
	assert_int_equal(v8_positions_find(rows, 4).script_offset, 15);
	assert_int_equal(v8_positions_find(rows, 1000).script_offset, 12);
	assert_int_equal(v8_positions_find(rows, 1000).inlining, -1);
}

TEST(a_position_holds_up_to_the_next_row_in_both_formats)
{
	check_three_rows(BYTES("\x02\x2c\x09\x14\x06\x0b"), false);
	check_three_rows(BYTES("\x07\x2c\x12\x14\x0f\x0b"), true);
}

TEST(a_position_tells_its_inlined_call)
{
	struct v8_position position = v8_position_unpack(UINT64_C(3) << 31 | 8 << 1);
	assert_int_equal(position.inlining, 2);
	assert_int_equal(position.script_offset, 7);
}

TEST(a_truncated_or_overflowing_table_gives_no_rows)
{
	assert_null(v8_positions_decode(BYTES("\x02\x2c\x09"), false));
	assert_null(v8_positions_decode(BYTES("\xfe\xff\xff\xff\x1f\x2c"), false));
}

TEST(baseline_code_gets_the_positions_of_its_bytecode_only_if_they_match)
{
	static const uint8_t table[] = { 1, 1, 2, 1, 1, 3, 1, 1, 5 };
	struct v8_bytecode_sizes sizes = { table, 3 };
	AUTO_ARRAY(struct v8_position_row) positions = v8_positions_decode(BYTES("\x02\x2c\x09\x14"), false);
	/* A wide instruction of 4 bytes and a plain one become 7 and 5 bytes of code, after a prologue of 20. */
	struct cursor bytecode = BYTES("\0\2xx\2x");
	AUTO_ARRAY(struct v8_position_row) rows =
		v8_positions_of_baseline(BYTES("\x14\7\5"), bytecode, sizes, positions);
	assert_int_equal(v8_positions_find(rows, 19).script_offset, -1);
	assert_int_equal(v8_positions_find(rows, 26).script_offset, 10);
	assert_int_equal(v8_positions_find(rows, 27).script_offset, 15);
	assert_null(v8_positions_of_baseline(BYTES("\x14\7"), bytecode, sizes, positions));
	assert_null(v8_positions_of_baseline(BYTES("\x14\7\5"), BYTES("\0\2xx\7x"), sizes, positions));
}

TEST(only_safepoints_that_can_deoptimize_are_listed)
{
	struct cursor table = BYTES("\0\0\0\0\2\0\0\0\x91\0\0\0\0\0\0\0"
	                            "\x10\0\0\0"
	                            "\x20\x03\x41\0");
	AUTO_ARRAY(struct v8_safepoint) safepoints = v8_safepoints_decode(table, &format);
	assert_int_equal(arrlen(safepoints), 1);
	assert_memory_equal(safepoints, &((struct v8_safepoint){ 0x20, 2, 0x40 }), sizeof(*safepoints));
	table.left--;
	assert_null(v8_safepoints_decode(table, &format));
}

TEST(a_translation_may_repeat_frames_of_an_earlier_one)
{
	struct cursor table = BYTES("\3\0\2\2"
	                            "\1\6\2\0\0"
	                            "\5\7"
	                            "\1\x08\4\0\0"
	                            /* This one repeats two operations of the one 16 bytes earlier. */
	                            "\3\x10\2\2"
	                            "\x0a"
	                            "\1\3\6\0\0");
	AUTO_ARRAY(struct v8_translated_frame) first = v8_translation_decode(table, 0, &format, &(size_t){ 100 });
	AUTO_ARRAY(struct v8_translated_frame) second = v8_translation_decode(table, 16, &format, &(size_t){ 100 });
	const struct v8_translated_frame expected[][2] = { { { 3, 1 }, { 4, 2 } }, { { 3, 1 }, { -1, 3 } } };
	assert_int_equal(arrlen(first), 2);
	assert_memory_equal(first, expected[0], sizeof(expected[0]));
	assert_int_equal(arrlen(second), 2);
	assert_memory_equal(second, expected[1], sizeof(expected[1]));
	assert_null(v8_translation_decode(table, 0, &format, &(size_t){ 2 }));
	assert_null(v8_translation_decode(table, 4, &format, &(size_t){ 100 }));
	assert_null(v8_translation_decode(table, 1000, &format, &(size_t){ 100 }));
	assert_null(v8_translation_decode(BYTES("\3\x7f\2\2\x0a"), 0, &format, &(size_t){ 100 }));
}

static void check_shape(struct cursor code, bool is_builtin, enum v8_shape_kind kind, int place)
{
	struct v8_frame_shape shape = v8_find_frame_shape((struct code){ code.at, 0, code.left }, is_builtin);
	assert_int_equal(shape.kind, kind);
	assert_int_equal(shape.place, place);
}

TEST(the_next_instructions_tell_where_the_return_address_is)
{
#if defined(__x86_64__)
	/* push %rbp, and mov %rsp, %rbp */
	check_shape(BYTES("\x55"), false, V8_SHAPE_RETURN_ON_STACK, 0);
	check_shape(BYTES("\x48\x89\xe5"), false, V8_SHAPE_RETURN_ON_STACK, 8);
	/* mov %rbp, %rsp; pop %rbp; ret */
	check_shape(BYTES("\x48\x89\xec\x5d\xc3"), false, V8_SHAPE_FRAMED, 0);
	/* lea (%rsp,%rax,8), %rsp; push %r10; ret */
	check_shape(BYTES("\x48\x8d\x24\xc4\x41\x52\xc3"), false, V8_SHAPE_RETURN_IN_REGISTER, 10);
	/* A loop that is left by a branch, and then ret. */
	check_shape(BYTES("\x74\x02\xeb\xfc\xc3"), true, V8_SHAPE_RETURN_ON_STACK, 0);
	/* call; pop %rax; ret */
	check_shape(BYTES("\xe8\0\0\0\0\x58\xc3"), true, V8_SHAPE_RETURN_ON_STACK, 8);
	check_shape(BYTES("\xe8\0\0\0\0\x58\xc3"), false, V8_SHAPE_FRAMED, 0);
#else
	/* stp x29, x30, [sp, #-16]!, and mov x29, sp */
	check_shape(BYTES("\xfd\x7b\xbf\xa9"), false, V8_SHAPE_RETURN_IN_REGISTER, REGISTER_RETURN);
	check_shape(BYTES("\xfd\x03\x00\x91"), false, V8_SHAPE_RETURN_ON_STACK, 8);
	/* ldp x29, x30, [sp], #16; ret */
	check_shape(BYTES("\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"), false, V8_SHAPE_FRAMED, 0);
	check_shape(BYTES("\xc0\x03\x5f\xd6"), true, V8_SHAPE_RETURN_IN_REGISTER, REGISTER_RETURN);
#endif
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_position_holds_up_to_the_next_row_in_both_formats),
		cmocka_unit_test(a_position_tells_its_inlined_call),
		cmocka_unit_test(a_truncated_or_overflowing_table_gives_no_rows),
		cmocka_unit_test(baseline_code_gets_the_positions_of_its_bytecode_only_if_they_match),
		cmocka_unit_test(only_safepoints_that_can_deoptimize_are_listed),
		cmocka_unit_test(a_translation_may_repeat_frames_of_an_earlier_one),
		cmocka_unit_test(the_next_instructions_tell_where_the_return_address_is),
	};
	return RUN_TESTS(tests);
}
