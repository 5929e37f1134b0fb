#include "unwind/cfi.h"

#include <dwarf.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "unwind/cfi_memory.h"
#include "unwind/expression.h"

/* Real expressions have a dozen operations at most. The limit bounds the memory of a cached rule. */
enum {
	OPERATION_LIMIT = 64
};

/*
 * One row of the table that CFI describes: how to unwind at one address. The expressions point into libdw's memory, or
 * into `storage`.
 */
struct cfi_row {
	struct rule_expressions rule;
	Dwarf_Op storage[REGISTER_COUNT][3];
	bool is_signal_frame;
	/* The frame has no caller. */
	bool is_root;
};

static bool read_row(Dwarf_Frame *frame, struct cfi_row *row)
{
	int return_column = dwarf_frame_info(frame, NULL, NULL, &row->is_signal_frame);
	struct expression *cfa = &row->rule.cfa;
	if (return_column < 0 || dwarf_frame_cfa(frame, &cfa->operations, &cfa->count) || cfa->count > OPERATION_LIMIT)
		return false;

	for (int number = 0; number < REGISTER_COUNT; number++) {
		struct expression *column = &row->rule.columns[number];
		if (dwarf_frame_register(frame, number == REGISTER_RETURN ? return_column : number,
		                         row->storage[number], &column->operations, &column->count) ||
		    column->count > OPERATION_LIMIT)
			return false;
	}

	/*
	 * libdw reports an undefined register as no operations with a non-NULL pointer, and an unchanged register as no
	 * operations with NULL. "Undefined" is believed only for the return address, where it marks the root frame,
	 * because libdw also reports rbx as undefined in functions that never touch it.
	 */
	struct expression *return_address = &row->rule.columns[REGISTER_RETURN];
	row->is_root = !return_address->count && return_address->operations;
	/* The CFI may say that the return address is in an ordinary register. */
	if (!return_address->count && return_column != REGISTER_RETURN) {
		row->storage[REGISTER_RETURN][0] =
			(Dwarf_Op){ .atom = DW_OP_regx, .number = (Dwarf_Word)return_column };
		*return_address = (struct expression){ row->storage[REGISTER_RETURN], 1 };
	}
	return true;
}

/* Whether the expression is the CFA plus a constant, followed by `extra_count` further operations. */
static bool is_cfa_plus_offset(struct expression expression, size_t extra_count, int64_t *offset)
{
	if (expression.count <= extra_count || expression.operations[0].atom != DW_OP_call_frame_cfa)
		return false;
	size_t count = expression.count - extra_count;
	*offset = count == 2 ? (int64_t)expression.operations[1].number : 0;
	return count == 1 || (count == 2 && expression.operations[1].atom == DW_OP_plus_uconst);
}

static bool is_cfa_itself(struct expression expression)
{
	int64_t offset;
	return is_cfa_plus_offset(expression, 1, &offset) && offset == 0 &&
	       expression.operations[expression.count - 1].atom == DW_OP_stack_value;
}

/* Converts the row into a RULE_OFFSETS. Returns false if the row does not fit that compact form. */
static bool compile_offsets(const struct rule_expressions *row, struct rule *rule)
{
	const Dwarf_Op *cfa = row->cfa.operations;
	if (row->cfa.count != 1 || cfa->atom != DW_OP_bregx || cfa->number >= SNAPSHOT_REGISTER_COUNT ||
	    (int64_t)cfa->number2 != (int32_t)cfa->number2)
		return false;
	*rule = (struct rule){ .kind = RULE_OFFSETS,
		               .cfa_register = (uint8_t)cfa->number,
		               .cfa_offset = (int32_t)cfa->number2 };

	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		struct expression column = row->columns[number];
		int64_t offset;
		if (!column.count || (number == REGISTER_SP && is_cfa_itself(column)))
			continue;
		if (number == REGISTER_SP || !is_cfa_plus_offset(column, 0, &offset) ||
		    !rule_add_saved(rule, number, offset))
			return false;
	}
	return true;
}

static struct rule copy_expressions(const struct rule_expressions *row)
{
	struct rule_expressions *copy = NEW(struct rule_expressions);
	copy->cfa = expression_copy(row->cfa);
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		copy->columns[number] = expression_copy(row->columns[number]);
	return (struct rule){ .kind = RULE_EXPRESSIONS, .expressions = copy };
}

/* Returns NULL if there is no row for the address. The caller frees the result. */
static Dwarf_Frame *find_frame(Dwarf_CFI *cfi, uint64_t address)
{
	Dwarf_Frame *frame = NULL;
	cfi_memory_begin_limit();
	bool is_found = dwarf_cfi_addrframe(cfi, address, &frame) == 0;
	cfi_memory_end_limit();
	return is_found ? frame : NULL;
}

bool cfi_find_rule(Dwarf_CFI *cfi, uint64_t address, struct rule *rule)
{
	AUTO_FREE Dwarf_Frame *frame = cfi ? find_frame(cfi, address) : NULL;
	struct cfi_row row;
	if (!frame || !read_row(frame, &row))
		return false;

	if (row.is_root)
		*rule = (struct rule){ .kind = RULE_ROOT };
	else if (!compile_offsets(&row.rule, rule))
		*rule = copy_expressions(&row.rule);
	if (row.is_signal_frame)
		rule->flags |= RULE_INTERRUPTED_CALLER;
	return true;
}

bool cfi_next_row_has_frame(Dwarf_CFI *cfi, uint64_t address)
{
	AUTO_FREE Dwarf_Frame *frame = cfi ? find_frame(cfi, address) : NULL;
	Dwarf_Addr end;
	struct rule next;
	if (!frame || dwarf_frame_info(frame, NULL, &end, NULL) < 0 || !cfi_find_rule(cfi, end, &next))
		return false;
	bool has_frame = !rule_is_as_on_entry(&next);
	rule_release(&next);
	return has_frame;
}
