/* Decodes the tables with which V8 maps code to source text. All input is untrusted. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "runtime/v8/layout.h"

struct v8_position {
	/* In UTF-16 code units from the start of the script, or -1 if it is unknown. */
	int32_t script_offset;
	/* The index of the inlined call that the position belongs to, or -1 for the outermost function. */
	int32_t inlining;
};

#define V8_NO_POSITION ((struct v8_position){ -1, -1 })

/* The position holds from `code_offset` up to that of the next row. Rows are sorted. */
struct v8_position_row {
	int32_t code_offset;
	struct v8_position position;
};

/* Unpacks a SourcePosition. */
struct v8_position v8_position_unpack(uint64_t packed);

/* Decodes the table of bytecode or of optimized code. A damaged table gives no rows. The caller frees the array. */
ARRAY(struct v8_position_row) v8_positions_decode(struct cursor table, bool has_flags);

struct v8_position v8_positions_find(ARRAY(struct v8_position_row) rows, int64_t code_offset);

/* The size of each bytecode instruction, by its opcode, for operands of single, double and quadruple width. */
struct v8_bytecode_sizes {
	const uint8_t *sizes;
	size_t opcode_count;
};

/*
 * Baseline code has a table with the size of the machine code for each bytecode instruction. This combines it with the
 * positions of the bytecode. It gives no rows unless table and bytecode match. The caller frees the array.
 */
ARRAY(struct v8_position_row) v8_positions_of_baseline(struct cursor table, struct cursor bytecode,
                                                       struct v8_bytecode_sizes sizes,
                                                       ARRAY(struct v8_position_row) bytecode_rows);

/* A call from Maglev's code, after which the code can be deoptimized. */
struct v8_safepoint {
	uint32_t return_offset;
	/* The index of its entry in the deoptimization data, and the offset of the code that deoptimizes. */
	uint32_t entry_index;
	uint32_t exit_offset;
};

/* A damaged table gives no safepoints. The caller frees the array. */
ARRAY(struct v8_safepoint) v8_safepoints_decode(struct cursor table, const struct v8_translation_format *format);

/* One of the interpreter's frames that an optimized frame stands for. */
struct v8_translated_frame {
	int32_t bytecode_offset;
	/* The index of the function among the code's literals. */
	int32_t literal;
};

/*
 * The frames of the translation that begins at `start`, outermost first, or none. It takes one from `*steps_left` for
 * each operation, and fails at 0. The caller frees the array.
 */
ARRAY(struct v8_translated_frame) v8_translation_decode(struct cursor translations, size_t start,
                                                        const struct v8_translation_format *format, size_t *steps_left);
