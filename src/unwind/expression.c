#include "unwind/expression.h"

#include <dwarf.h>

#include "base/memory.h"

enum {
	DEPTH_LIMIT = 32,
	STEP_LIMIT = 256,
	/* The encoded size of DW_OP_bra and DW_OP_skip. */
	BRANCH_BYTES = 3
};

/*
 * The DWARF stack machine. A failed operation gives 0 and sets `failed`, which stays set, so that the operations need
 * not check each other's results.
 */
struct evaluator {
	const struct expression_scope *scope;
	uint64_t stack[DEPTH_LIMIT];
	size_t depth;
	bool failed;
};

static uint64_t fail(struct evaluator *evaluator)
{
	evaluator->failed = true;
	return 0;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth == DEPTH_LIMIT)
		fail(evaluator);
	else
		evaluator->stack[evaluator->depth++] = value;
}

static uint64_t pop(struct evaluator *evaluator)
{
	return evaluator->depth ? evaluator->stack[--evaluator->depth] : fail(evaluator);
}

static uint64_t peek(struct evaluator *evaluator, uint64_t index)
{
	return index < evaluator->depth ? evaluator->stack[evaluator->depth - 1 - index] : fail(evaluator);
}

static uint64_t read_register(struct evaluator *evaluator, uint64_t number)
{
	uint64_t value;
	return register_read(evaluator->scope->registers, number, &value) ? value : fail(evaluator);
}

static uint64_t read_memory(struct evaluator *evaluator, uint64_t address, uint64_t size_bytes)
{
	uint64_t word;
	if (size_bytes == 0 || size_bytes > WORD_BYTES || !stack_read(evaluator->scope->memory, address, &word))
		return fail(evaluator);
	return word & (UINT64_MAX >> (64 - 8 * size_bytes));
}

/* Moves the top entry of the stack to below the next `count` entries. */
static void bury_top(struct evaluator *evaluator, size_t count)
{
	uint64_t top = peek(evaluator, 0);
	peek(evaluator, count);
	if (evaluator->failed)
		return;
	uint64_t *bottom = &evaluator->stack[evaluator->depth - 1 - count];
	memmove(bottom + 1, bottom, count * sizeof(*bottom));
	*bottom = top;
}

static uint64_t compute_binary(struct evaluator *evaluator, uint8_t atom, uint64_t left, uint64_t right)
{
	int64_t signed_left = (int64_t)left, signed_right = (int64_t)right;
	switch (atom) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		if (signed_right == -1)
			return -left;
		return right ? (uint64_t)(signed_left / signed_right) : fail(evaluator);
	case DW_OP_mod:
		return right ? left % right : fail(evaluator);
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return (uint64_t)(signed_left >> (right < 64 ? right : 63));
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return signed_left < signed_right;
	case DW_OP_le:
		return signed_left <= signed_right;
	case DW_OP_gt:
		return signed_left > signed_right;
	case DW_OP_ge:
		return signed_left >= signed_right;
	default:
		return fail(evaluator);
	}
}

/* Pops the operation's operands, and returns the value that it pushes. */
static uint64_t compute(struct evaluator *evaluator, const Dwarf_Op *operation)
{
	uint64_t top;
	switch (operation->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return operation->atom - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_consts:
		return operation->number;
	case DW_OP_addr:
		return operation->number + evaluator->scope->bias;
	case DW_OP_call_frame_cfa:
		return evaluator->scope->cfa;
	case DW_OP_breg0 ... DW_OP_breg31:
		return read_register(evaluator, operation->atom - DW_OP_breg0) + operation->number;
	case DW_OP_bregx:
		return read_register(evaluator, operation->number) + operation->number2;
	case DW_OP_reg0 ... DW_OP_reg31:
		return read_register(evaluator, operation->atom - DW_OP_reg0);
	case DW_OP_regx:
		return read_register(evaluator, operation->number);
	case DW_OP_dup:
		return peek(evaluator, 0);
	case DW_OP_over:
		return peek(evaluator, 1);
	case DW_OP_pick:
		return peek(evaluator, operation->number);
	case DW_OP_deref:
		return read_memory(evaluator, pop(evaluator), WORD_BYTES);
	case DW_OP_deref_size:
		return read_memory(evaluator, pop(evaluator), operation->number);
	case DW_OP_plus_uconst:
		return pop(evaluator) + operation->number;
	case DW_OP_neg:
		return -pop(evaluator);
	case DW_OP_not:
		return ~pop(evaluator);
	case DW_OP_abs:
		top = pop(evaluator);
		return (int64_t)top < 0 ? -top : top;
	default:
		top = pop(evaluator);
		return compute_binary(evaluator, operation->atom, pop(evaluator), top);
	}
}

/*
 * The index of the operation that a branch leads to. A branch gives its distance in bytes. A forward branch that leads
 * to no operation ends the expression.
 */
static size_t branch_target(struct evaluator *evaluator, struct expression expression, const Dwarf_Op *branch)
{
	uint64_t offset = branch->offset + BRANCH_BYTES + (uint64_t)(int16_t)branch->number;
	for (size_t i = 0; i < expression.count; i++)
		if (expression.operations[i].offset == offset)
			return i;
	return (int16_t)branch->number >= 0 ? expression.count : fail(evaluator);
}

bool expression_value(struct expression expression, const struct expression_scope *scope, uint64_t *value)
{
	struct evaluator evaluator = { .scope = scope };
	size_t next = 0;
	for (unsigned steps = 0; next < expression.count && !evaluator.failed; steps++) {
		if (steps == STEP_LIMIT)
			return false;
		const Dwarf_Op *operation = &expression.operations[next++];
		switch (operation->atom) {
		case DW_OP_nop:
		case DW_OP_stack_value:
			break;
		case DW_OP_drop:
			pop(&evaluator);
			break;
		case DW_OP_swap:
			bury_top(&evaluator, 1);
			break;
		case DW_OP_rot:
			bury_top(&evaluator, 2);
			break;
		case DW_OP_bra:
		case DW_OP_skip:
			if (operation->atom == DW_OP_skip || pop(&evaluator))
				next = branch_target(&evaluator, expression, operation);
			break;
		default:
			push(&evaluator, compute(&evaluator, operation));
		}
	}
	*value = pop(&evaluator);
	return !evaluator.failed;
}

bool expression_contents(struct expression expression, const struct expression_scope *scope, uint64_t *value)
{
	if (!expression_value(expression, scope, value))
		return false;
	uint8_t last = expression.operations[expression.count - 1].atom;
	if (last == DW_OP_stack_value || last == DW_OP_regx || (last >= DW_OP_reg0 && last <= DW_OP_reg31))
		return true;
	return stack_read(scope->memory, *value, value);
}

struct expression expression_copy(struct expression expression)
{
	if (!expression.count)
		return (struct expression){ 0 };
	Dwarf_Op *operations = NEW_ARRAY(Dwarf_Op, expression.count);
	memcpy(operations, expression.operations, expression.count * sizeof(*operations));
	return (struct expression){ operations, expression.count };
}
