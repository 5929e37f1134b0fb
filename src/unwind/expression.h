/*
 * Evaluates the DWARF expressions that occur in call frame information, such as for PLT entries, signal frames and
 * realigned stacks. The expressions are untrusted, so the depth of their stack and their number of steps are limited.
 */
#pragma once

#include <elfutils/libdw.h>
#include <stdlib.h>

#include "unwind/state.h"

/* The operations, as libdw has decoded them. */
struct expression {
	Dwarf_Op *operations;
	size_t count;
};

/* Returns a copy whose operations the caller frees. */
struct expression expression_copy(struct expression expression);

/* The contents of a RULE_EXPRESSIONS: how to compute the canonical frame address (CFA), and the caller's registers. */
struct rule_expressions {
	struct expression cfa;
	/* By DWARF register number. A register whose expression is empty keeps its value. */
	struct expression columns[REGISTER_COUNT];
};

static inline void rule_expressions_free(struct rule_expressions *expressions)
{
	free(expressions->cfa.operations);
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		free(expressions->columns[number].operations);
	free(expressions);
}

/* What an expression may refer to. */
struct expression_scope {
	const struct registers *registers;
	struct stack_memory *memory;
	uint64_t cfa;
	/* Added to an ELF address to get the address in the target process. */
	uint64_t bias;
};

/*
 * Computes the expression's value. Returns false if the expression is malformed, exceeds a limit, or needs a register
 * that is unknown or memory that was not copied.
 */
bool expression_value(struct expression expression, const struct expression_scope *scope, uint64_t *value);

/*
 * Evaluates the expression as a location, and gives what that location holds: a register's value, a word of the stack,
 * or the computed value itself after DW_OP_stack_value. Fails as expression_value() does.
 */
bool expression_contents(struct expression expression, const struct expression_scope *scope, uint64_t *value);
