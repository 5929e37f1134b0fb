#include "unwind/rule.h"

#include <signal.h>
#include <sys/ucontext.h>

#include "unwind/expression.h"

bool rule_add_saved(struct rule *rule, unsigned number, int64_t offset_bytes)
{
	int64_t slot = offset_bytes / WORD_BYTES;
	if (rule->saved_count == RULE_SAVED_LIMIT || offset_bytes % WORD_BYTES || slot != (int16_t)slot)
		return false;
	rule->saved_registers[rule->saved_count] = (uint8_t)number;
	rule->saved_slots[rule->saved_count++] = (int16_t)slot;
	return true;
}

void rule_release(struct rule *rule)
{
	if (rule->kind == RULE_EXPRESSIONS)
		rule_expressions_free(rule->expressions);
}

/*
 * Finishes a step to the caller. `restored` has the registers that the rule has read back. Apart from those, only the
 * stack pointer and the registers that the function leaves unchanged stay known.
 */
static bool return_to_caller(const struct rule *rule, struct registers *registers, uint32_t restored,
                             uint64_t *caller_pc)
{
	/*
	 * On x86-64, REGISTER_RETURN starts out as the frame's own address, so it is valid only if the rule restored
	 * it.
	 */
	if (!register_read(registers, REGISTER_RETURN, caller_pc) ||
	    (!HAS_LINK_REGISTER && !(restored & REGISTER_BIT(REGISTER_RETURN))))
		return false;
	uint32_t unchanged = rule->flags & RULE_INFERRED ? rule->unchanged_registers : CALLEE_SAVED_REGISTERS;
	registers->known &= (unchanged | REGISTER_BIT(REGISTER_SP) | restored) & ~REGISTER_BIT(REGISTER_RETURN);
	return true;
}

/*
 * Finds the CFA of a frame whose stack pointer is unknown. That happens on arm64 after a step by frame pointer, because
 * a frame record may lie anywhere in its frame. The frame pointer points at the slot that holds the caller's frame
 * pointer, and the rule says how far that slot is from the CFA.
 */
static bool cfa_from_frame_record(const struct rule *rule, const struct registers *registers, uint64_t *cfa)
{
	for (unsigned i = 0; i < rule->saved_count; i++) {
		if (rule->saved_registers[i] == REGISTER_FP && register_read(registers, REGISTER_FP, cfa)) {
			*cfa -= (uint64_t)rule->saved_slots[i] * WORD_BYTES;
			return true;
		}
	}
	return false;
}

static bool apply_offsets(const struct rule *rule, struct stack_memory *memory, struct registers *registers,
                          uint64_t *caller_pc)
{
	uint64_t cfa, sp = registers->values[REGISTER_SP];
	if (register_read(registers, rule->cfa_register, &cfa))
		cfa += (uint64_t)rule->cfa_offset;
	else if (rule->cfa_register != REGISTER_SP || !cfa_from_frame_record(rule, registers, &cfa))
		return false;

	uint32_t restored = 0;
	for (unsigned i = 0; i < rule->saved_count; i++) {
		unsigned number = rule->saved_registers[i];
		uint64_t address = cfa + (uint64_t)rule->saved_slots[i] * WORD_BYTES;
		if (stack_read(memory, address, &registers->values[number]))
			restored |= REGISTER_BIT(number);
		/*
		 * In an epilogue, a rule still lists registers that have been popped. Their slots lie below the stack
		 * pointer and may not have been copied, but the registers already hold the right values.
		 */
		else if (address >= sp || number == REGISTER_RETURN)
			registers->known &= ~REGISTER_BIT(number);
	}
	registers->known |= restored;
	register_write(registers, REGISTER_SP, cfa);
	return return_to_caller(rule, registers, restored, caller_pc);
}

static bool apply_expressions(const struct rule *rule, uint64_t bias, struct stack_memory *memory,
                              struct registers *registers, uint64_t *caller_pc)
{
	const struct registers callee = *registers;
	struct expression_scope scope = { .registers = &callee, .memory = memory, .bias = bias };
	if (!expression_value(rule->expressions->cfa, &scope, &scope.cfa))
		return false;

	register_write(registers, REGISTER_SP, scope.cfa);
	uint32_t restored = 0;
	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		struct expression column = rule->expressions->columns[number];
		if (!column.count)
			continue;
		registers->known &= ~REGISTER_BIT(number);
		if (expression_contents(column, &scope, &registers->values[number]))
			restored |= REGISTER_BIT(number);
	}
	registers->known |= restored;
	return return_to_caller(rule, registers, restored, caller_pc);
}

static bool follow_frame_pointer(struct stack_memory *memory, struct registers *registers, uint64_t *caller_pc)
{
	uint64_t record, caller_record;
	if (!register_read(registers, REGISTER_FP, &record) || record % WORD_BYTES ||
	    !stack_read(memory, record, &caller_record) || !stack_read(memory, record + WORD_BYTES, caller_pc))
		return false;
	/* On arm64 this is only a lower bound for the stack pointer, so it is not marked as known. */
	registers->values[REGISTER_SP] = record + 2 * WORD_BYTES;
	registers->known = HAS_LINK_REGISTER ? 0 : REGISTER_BIT(REGISTER_SP);
	register_write(registers, REGISTER_FP, caller_record);
	return true;
}

/*
 * The offset of a register within the kernel's signal frame. The number SNAPSHOT_REGISTER_COUNT gives the offset of the
 * interrupted address.
 */
static uint64_t signal_frame_offset(unsigned number)
{
#if defined(__x86_64__)
	static const uint8_t order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
		                         REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	return offsetof(ucontext_t, uc_mcontext.gregs) + order[number] * WORD_BYTES;
#else
	return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + number * WORD_BYTES;
#endif
}

static bool leave_signal_frame(struct stack_memory *memory, struct registers *registers, uint64_t *caller_pc)
{
	uint64_t frame;
	if (!register_read(registers, REGISTER_SP, &frame))
		return false;
	for (unsigned number = 0; number < SNAPSHOT_REGISTER_COUNT; number++)
		if (!stack_read(memory, frame + signal_frame_offset(number), &registers->values[number]))
			return false;
	registers->known = UINT32_MAX >> (32 - SNAPSHOT_REGISTER_COUNT);
	return stack_read(memory, frame + signal_frame_offset(SNAPSHOT_REGISTER_COUNT), caller_pc);
}

bool rule_apply(const struct rule *rule, uint64_t bias, struct stack_memory *memory, struct registers *registers,
                uint64_t *caller_pc)
{
	switch (rule->kind) {
	case RULE_OFFSETS:
		return apply_offsets(rule, memory, registers, caller_pc);
	case RULE_EXPRESSIONS:
		return apply_expressions(rule, bias, memory, registers, caller_pc);
	case RULE_FRAME_POINTER:
		return follow_frame_pointer(memory, registers, caller_pc);
	case RULE_SIGNAL_RETURN:
		return leave_signal_frame(memory, registers, caller_pc);
	default:
		return false;
	}
}
