#include "runtime/python/line_table.h"

#define INSTRUCTION_BYTES 2

/* In 3.10, the change of line that stands for instructions without a line. */
#define NO_LINE_DELTA (-128)

/* The forms of an entry from 3.11 on. Those below FORM_ONE_LINE stay on the same line. */
enum entry_form {
	/* This form and the next two add 0, 1 and 2 to the line. */
	FORM_ONE_LINE = 10,
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NO_LOCATION = 15,
};

/* Only the first byte of an entry has this bit. */
#define ENTRY_START 0x80

/* 3.9 has pairs of bytes: the distance to the next change of line, and that change. */
static int64_t line_in_3_9(struct cursor table, int64_t line, int64_t position)
{
	for (const uint8_t *pair; (pair = cursor_bytes(&table, 2)) && (position -= pair[0]) >= 0;)
		line += (int8_t)pair[1];
	return line;
}

/* 3.10 has pairs of bytes: the size of a range of instructions, and the change of line at its start. */
static int64_t line_in_3_10(struct cursor table, int64_t line, int64_t position)
{
	for (const uint8_t *pair; (pair = cursor_bytes(&table, 2));) {
		bool has_line = (int8_t)pair[1] != NO_LINE_DELTA;
		line += has_line ? (int8_t)pair[1] : 0;
		if ((position -= pair[0]) < 0)
			return has_line ? line : 0;
	}
	return 0;
}

/* Each byte has six bits, lowest first, and a seventh if more follow. The number's lowest bit is its sign. */
static int64_t read_signed_number(struct cursor *table)
{
	uint32_t value = 0;
	for (unsigned shift = 0; shift < 32; shift += 6) {
		uint32_t byte = (uint32_t)cursor_fixed(table, 1);
		value |= (byte & 0x3f) << shift;
		if (!(byte & 0x40))
			return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
	}
	cursor_fail(table);
	return 0;
}

/* An entry's first byte has its form and its number of instructions. The columns that follow are skipped. */
static int64_t line_from_3_11(struct cursor table, int64_t line, int64_t position)
{
	while (table.left) {
		unsigned first = (unsigned)cursor_fixed(&table, 1), form = first >> 3 & 0xf;
		if (!(first & ENTRY_START))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_signed_number(&table);
		else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_ONE_LINE;
		if ((position -= (int64_t)((first & 7) + 1) * INSTRUCTION_BYTES) < 0)
			return form == FORM_NO_LOCATION || table.failed ? 0 : line;
	}
	return 0;
}

uint32_t python_line_at(struct cursor table, unsigned minor_version, uint32_t first_line, int32_t position)
{
	int64_t line = position < 0          ? first_line
	               : minor_version == 9  ? line_in_3_9(table, first_line, position)
	               : minor_version == 10 ? line_in_3_10(table, first_line, position)
	                                     : line_from_3_11(table, first_line, position);
	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
