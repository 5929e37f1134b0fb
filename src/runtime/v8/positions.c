#include "runtime/v8/positions.h"

enum {
	/* The code offsets of a position table start from this one, which stands for the function's entry. */
	ENTRY_OFFSET = -1,
	/* The opcodes below this one are prefixes that double or quadruple the width of the next one's operands. */
	FIRST_PLAIN_BYTECODE = 2,
	SAFEPOINT_HEADER_BYTES = 16,
	/* The opcodes of a translation below this one describe a frame of the interpreter. */
	INTERPRETED_FRAME_OPCODE_END = 2,
	TRANSLATION_OPERAND_LIMIT = 9,
};

static int64_t undo_zigzag(uint64_t value)
{
	return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

struct v8_position v8_position_unpack(uint64_t packed)
{
	/* The lowest bit marks a line of V8's own source. The other fields are stored with 1 added. */
	return (struct v8_position){ .script_offset = packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
		                     .inlining = (int32_t)(packed >> 31 & 0xffff) - 1 };
}

ARRAY(struct v8_position_row) v8_positions_decode(struct cursor table, bool has_flags)
{
	ARRAY(struct v8_position_row) rows = NULL;
	int64_t code_offset = ENTRY_OFFSET;
	uint64_t packed = 0;
	while (table.left) {
		uint64_t distance = cursor_varint(&table);
		code_offset += (int64_t)(distance >> (has_flags ? 2 : 1) & UINT32_MAX);
		packed += (uint64_t)undo_zigzag(cursor_varint(&table));
		if (code_offset > INT32_MAX)
			cursor_fail(&table);
		arrput(rows, ((struct v8_position_row){ (int32_t)code_offset, v8_position_unpack(packed) }));
	}
	if (table.failed)
		arrfree(rows);
	return rows;
}

struct v8_position v8_positions_find(ARRAY(struct v8_position_row) rows, int64_t code_offset)
{
	size_t low = 0, high = arrlenu(rows);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (rows[middle].code_offset <= code_offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? rows[low - 1].position : V8_NO_POSITION;
}

static void skip_bytecode(struct cursor *bytecode, struct v8_bytecode_sizes sizes)
{
	size_t width = 0, opcode = cursor_fixed(bytecode, 1);
	if (opcode < FIRST_PLAIN_BYTECODE) {
		width = opcode + 1;
		opcode = cursor_fixed(bytecode, 1);
	}
	if (opcode < sizes.opcode_count)
		cursor_bytes(bytecode, (uint64_t)sizes.sizes[width * sizes.opcode_count + opcode] - 1);
	else
		cursor_fail(bytecode);
}

ARRAY(struct v8_position_row) v8_positions_of_baseline(struct cursor table, struct cursor bytecode,
                                                       struct v8_bytecode_sizes sizes,
                                                       ARRAY(struct v8_position_row) bytecode_rows)
{
	ARRAY(struct v8_position_row) rows = NULL;
	size_t bytecode_bytes = bytecode.left;
	/* The first entry is the size of the prologue. */
	uint64_t code_offset = cursor_varint(&table);
	while (table.left && bytecode.left && code_offset <= INT32_MAX) {
		struct v8_position position =
			v8_positions_find(bytecode_rows, (int64_t)(bytecode_bytes - bytecode.left));
		if (!rows || arrlast(rows).position.script_offset != position.script_offset)
			arrput(rows, ((struct v8_position_row){ (int32_t)code_offset, position }));
		code_offset += cursor_varint(&table) & UINT32_MAX;
		skip_bytecode(&bytecode, sizes);
	}
	if (table.failed || bytecode.failed || table.left || bytecode.left)
		arrfree(rows);
	return rows;
}

ARRAY(struct v8_safepoint) v8_safepoints_decode(struct cursor table, const struct v8_translation_format *format)
{
	struct cursor header = table;
	cursor_bytes(&header, format->safepoint_count);
	uint64_t count = cursor_fixed(&header, 4), sizes = cursor_fixed(&header, 4);
	bool has_entries = sizes & 1;
	size_t register_bytes = sizes >> 1 & 7, offset_bytes = sizes >> 4 & 7, index_bytes = sizes >> 7 & 7;
	cursor_bytes(&table, SAFEPOINT_HEADER_BYTES);

	ARRAY(struct v8_safepoint) safepoints = NULL;
	for (uint64_t i = 0; has_entries && i < count && !table.failed; i++) {
		uint32_t return_offset = (uint32_t)cursor_fixed(&table, offset_bytes);
		/* These two are stored with 1 added, so that 0 means none. */
		uint32_t entry = (uint32_t)cursor_fixed(&table, index_bytes);
		uint32_t exit = (uint32_t)cursor_fixed(&table, offset_bytes);
		cursor_bytes(&table, 1 + register_bytes);
		if (entry)
			arrput(safepoints, ((struct v8_safepoint){ return_offset, entry - 1, exit - 1 }));
	}
	if (table.failed)
		arrfree(safepoints);
	return safepoints;
}

struct v8_operation {
	size_t opcode;
	uint64_t operands[TRANSLATION_OPERAND_LIMIT];
};

static struct v8_operation read_operation(struct cursor *cursor, const struct v8_translation_format *format)
{
	size_t opcode_count = strlen(format->operand_counts);
	struct v8_operation operation = { .opcode = cursor_fixed(cursor, 1) };
	/* A byte beyond the opcodes is the short form of the last opcode, and includes its operand. */
	if (operation.opcode >= opcode_count)
		return (struct v8_operation){ opcode_count - 1, { operation.opcode - opcode_count } };
	for (int i = 0; i < format->operand_counts[operation.opcode] - '0'; i++)
		operation.operands[i] = cursor_varint(cursor);
	return operation;
}

static bool begins_translation(const struct v8_operation *operation, const struct v8_translation_format *format)
{
	return operation->opcode - format->begin_opcode < 2;
}

/* The lowest bit is the sign. */
static int32_t signed_operand(uint64_t operand)
{
	int32_t magnitude = (int32_t)(operand >> 1 & INT32_MAX);
	return operand & 1 ? -magnitude : magnitude;
}

/*
 * A translation begins with the distance back to its basis, and its numbers of frames. It may then say that its next
 * operations equal those at the same places in the basis, so both are read in step.
 */
ARRAY(struct v8_translated_frame) v8_translation_decode(struct cursor translations, size_t start,
                                                        const struct v8_translation_format *format, size_t *steps_left)
{
	struct cursor own = translations, basis = translations;
	cursor_bytes(&own, start);
	struct v8_operation begin = read_operation(&own, format);
	if (own.failed || !begins_translation(&begin, format))
		return NULL;
	cursor_bytes(&basis, start - begin.operands[0]);
	read_operation(&basis, format);

	ARRAY(struct v8_translated_frame) frames = NULL;
	uint64_t repeats = 0;
	while ((own.left || repeats) && !own.failed) {
		struct v8_operation repeated = read_operation(&basis, format), operation = repeated;
		if (!repeats) {
			operation = read_operation(&own, format);
			if (begins_translation(&operation, format))
				break;
			repeats = format->operand_counts[operation.opcode + 1] ? 0 : operation.operands[0];
		}
		if (!*steps_left || (repeats && basis.failed))
			cursor_fail(&own);
		else
			--*steps_left;
		if (repeats) {
			operation = repeated;
			repeats--;
		}
		if (operation.opcode < INTERPRETED_FRAME_OPCODE_END)
			arrput(frames, ((struct v8_translated_frame){ signed_operand(operation.operands[0]),
			                                              signed_operand(operation.operands[1]) }));
	}
	if (own.failed)
		arrfree(frames);
	return frames;
}
