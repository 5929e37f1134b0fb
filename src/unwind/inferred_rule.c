#include "unwind/inferred_rule.h"

#include <dwarf.h>

#include "base/memory.h"
#include "unwind/expression.h"

/* The registers that a function must hand back to its caller: the callee-saved ones, and the return address. */
#define PRESERVED_REGISTERS (CALLEE_SAVED_REGISTERS | REGISTER_BIT(REGISTER_RETURN))

static uint32_t find_unchanged(const struct symbolic_value registers[REGISTER_COUNT])
{
	uint32_t unchanged = 0;
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (symbolic_equals(registers[number], symbolic_initial(number)))
			unchanged |= REGISTER_BIT(number);
	return unchanged;
}

static struct rule rule_based_on(unsigned number, int32_t offset, uint32_t unchanged)
{
	return (struct rule){ .kind = RULE_OFFSETS,
		              .flags = RULE_INFERRED,
		              .cfa_register = (uint8_t)number,
		              .cfa_offset = offset,
		              .unchanged_registers = unchanged };
}

/* Adds a register to a RULE_OFFSETS. Returns false unless its value is a word at a fixed offset from the CFA. */
static bool add_loaded(struct rule *rule, unsigned number, struct symbolic_value value)
{
	return value.base == rule->cfa_register && value.load_count == 1 && !value.offsets[1] &&
	       rule_add_saved(rule, number, (int64_t)value.offsets[0] - rule->cfa_offset);
}

/* Returns false if the CFA or a preserved register does not fit the compact form of a RULE_OFFSETS. */
static bool make_offsets(const struct symbolic_value registers[REGISTER_COUNT], uint32_t unchanged, struct rule *rule)
{
	struct symbolic_value cfa = registers[REGISTER_SP];
	if (cfa.load_count || cfa.base == SYMBOLIC_SUM)
		return false;
	*rule = rule_based_on(cfa.base, cfa.offsets[0], unchanged);
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (PRESERVED_REGISTERS & ~unchanged & REGISTER_BIT(number) && !symbolic_is_opaque(registers[number]) &&
		    !add_loaded(rule, number, registers[number]))
			return false;
	/* A private helper may also save scratch registers for its caller. They get the room that is left. */
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (!((PRESERVED_REGISTERS | unchanged) & REGISTER_BIT(number)) && number != REGISTER_SP)
			add_loaded(rule, number, registers[number]);
	return true;
}

static void add_operation(struct expression *expression, uint8_t atom, int64_t first, int64_t second)
{
	expression->operations[expression->count++] =
		(Dwarf_Op){ .atom = atom, .number = (Dwarf_Word)first, .number2 = (Dwarf_Word)second };
}

/* Appends the operations that turn the value's base, which is on top of the expression's stack, into the value. */
static void add_offsets_and_loads(struct expression *expression, struct symbolic_value value)
{
	for (unsigned i = 0; i <= value.load_count; i++) {
		if (i)
			add_operation(expression, DW_OP_deref, 0, 0);
		if (value.offsets[i])
			add_operation(expression, DW_OP_plus_uconst, value.offsets[i], 0);
	}
}

static struct expression expression_of(const struct symbolic_state *state, struct symbolic_value value)
{
	/* There is room for a sum: its two summands and the value itself. */
	Dwarf_Op operations[3 * (2 * SYMBOLIC_LOAD_LIMIT + 2) + 1];
	struct expression expression = { operations, 0 };
	if (value.base == SYMBOLIC_SUM) {
		for (size_t i = 0; i < COUNT_OF(state->summands); i++) {
			add_operation(&expression, DW_OP_bregx, state->summands[i].base, 0);
			add_offsets_and_loads(&expression, state->summands[i]);
		}
		add_operation(&expression, DW_OP_plus, 0, 0);
	} else {
		add_operation(&expression, DW_OP_bregx, value.base, 0);
	}
	add_offsets_and_loads(&expression, value);
	add_operation(&expression, DW_OP_stack_value, 0, 0);
	return expression_copy(expression);
}

struct rule rule_from_caller_registers(const struct symbolic_state *state)
{
	const struct symbolic_value *registers = state->registers;
	uint32_t unchanged = find_unchanged(registers);
	struct rule rule;
	if (make_offsets(registers, unchanged, &rule))
		return rule;

	struct rule_expressions *expressions = NEW(struct rule_expressions);
	expressions->cfa = expression_of(state, registers[REGISTER_SP]);
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (PRESERVED_REGISTERS & ~unchanged & REGISTER_BIT(number) && !symbolic_is_opaque(registers[number]))
			expressions->columns[number] = expression_of(state, registers[number]);
	return (struct rule){ .kind = RULE_EXPRESSIONS,
		              .flags = RULE_INFERRED,
		              .unchanged_registers = unchanged,
		              .expressions = expressions };
}

/* Whether the value is an address at or below the stack pointer that the function had on entry. */
static bool is_in_frame(struct symbolic_value value)
{
	return value.base == REGISTER_SP && !value.load_count && value.offsets[0] <= 0 &&
	       value.offsets[0] > INT32_MIN / 2;
}

/* Returns a register that points into the frame at a known offset, or REGISTER_COUNT if there is none. */
static unsigned find_frame_base(struct symbolic_state *state)
{
	struct symbolic_value fp = state->registers[REGISTER_FP];
	if (is_in_frame(fp) && symbolic_equals(symbolic_load(state, fp), symbolic_initial(REGISTER_FP)))
		return REGISTER_FP;
	if (is_in_frame(state->registers[REGISTER_SP]))
		return REGISTER_SP;
	return REGISTER_COUNT;
}

bool rule_from_function_start(struct symbolic_state *state, struct rule *rule)
{
	unsigned base = find_frame_base(state);
	if (base == REGISTER_COUNT)
		return false;

	/* A scratch register that this path has left alone may be changed on another path to the same instruction. */
	uint32_t unchanged = find_unchanged(state->registers) & PRESERVED_REGISTERS, saved = 0;
	*rule = rule_based_on(base, CALL_PUSHES_BYTES - state->registers[base].offsets[0], unchanged);
	if (!HAS_LINK_REGISTER)
		rule_add_saved(rule, REGISTER_RETURN, -CALL_PUSHES_BYTES);
	for (size_t i = 0; i < state->store_count; i++) {
		const struct symbolic_store *store = &state->stores[i];
		unsigned number = store->value.base;
		if (number < REGISTER_COUNT && PRESERVED_REGISTERS & ~saved & REGISTER_BIT(number) &&
		    symbolic_equals(store->value, symbolic_initial(number)) && is_in_frame(store->address) &&
		    rule_add_saved(rule, number, store->address.offsets[0] - CALL_PUSHES_BYTES))
			saved |= REGISTER_BIT(number);
	}
	return (saved | unchanged) & REGISTER_BIT(REGISTER_RETURN);
}
