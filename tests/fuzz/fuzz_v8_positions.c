/* The input is decoded as each of V8's tables, and as the machine code of a builtin. */
#include "runtime/v8/frame_shape.h"
#include "runtime/v8/positions.h"
#include "tests/fuzz/fuzz.h"

static void check_rows(ARRAY(struct v8_position_row) rows)
{
	for (size_t i = 0; i < arrlenu(rows); i++) {
		FUZZ_CHECK(!i || rows[i - 1].code_offset <= rows[i].code_offset);
		FUZZ_CHECK(rows[i].position.script_offset >= -1 && rows[i].position.inlining >= -1);
		v8_positions_find(rows, rows[i].code_offset);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	static const uint8_t sizes[] = { 1, 1, 0, 2, 3, 1, 1, 0, 3, 5, 1, 1, 0, 5, 9 };
	static const struct v8_translation_format format = { "64033121", 3, 4 };
	struct cursor all = cursor_over(bytes, size_bytes), second_half = all;
	cursor_bytes(&second_half, size_bytes / 2);

	for (int has_flags = 0; has_flags < 2; has_flags++) {
		AUTO_ARRAY(struct v8_position_row) rows = v8_positions_decode(all, has_flags);
		AUTO_ARRAY(struct v8_position_row) baseline = v8_positions_of_baseline(
			cursor_over(bytes, size_bytes / 2), second_half, (struct v8_bytecode_sizes){ sizes, 5 }, rows);
		check_rows(rows);
		check_rows(baseline);
	}
	AUTO_ARRAY(struct v8_safepoint) safepoints = v8_safepoints_decode(all, &format);
	FUZZ_CHECK(arrlenu(safepoints) <= size_bytes);
	AUTO_ARRAY(struct v8_translated_frame) frames =
		v8_translation_decode(all, size_bytes ? bytes[0] : 0, &format, &(size_t){ 4096 });
	FUZZ_CHECK(arrlenu(frames) <= 4096);
	struct v8_frame_shape shape = v8_find_frame_shape((struct code){ bytes, 0, size_bytes }, true);
	FUZZ_CHECK(shape.place >= 0 && (shape.kind != V8_SHAPE_RETURN_IN_REGISTER || shape.place < REGISTER_COUNT));
	return 0;
}
