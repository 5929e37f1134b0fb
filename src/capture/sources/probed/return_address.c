#include "capture/sources/probed/return_address.h"

#include <stddef.h>
#include <sys/user.h>

#include "unwind/machine.h"

/* The kernel's struct pt_regs, which BPF reads, begins with the members of struct user_regs_struct. */
#ifdef __x86_64__
#define SP_WORD (offsetof(struct user_regs_struct, rsp) / WORD_BYTES)
#define FP_WORD (offsetof(struct user_regs_struct, rbp) / WORD_BYTES)
#else
#define SP_WORD (offsetof(struct user_regs_struct, sp) / WORD_BYTES)
#define FP_WORD REGISTER_FP
#endif

struct probe_operand locate_return_address(struct unwind_table *table, uint64_t address)
{
	struct rule rule = unwind_table_find_rule(table, address, false);
	struct probe_operand operand = { 0 };
	bool has_offsets =
		rule.kind == RULE_OFFSETS && (rule.cfa_register == REGISTER_SP || rule.cfa_register == REGISTER_FP);
	for (unsigned i = 0; has_offsets && i < rule.saved_count; i++) {
		if (rule.saved_registers[i] == REGISTER_RETURN)
			operand = (struct probe_operand){
				.offset = rule.cfa_offset + (int64_t)rule.saved_slots[i] * WORD_BYTES,
				.is_in_memory = true,
				.size_bytes = WORD_BYTES,
				.base = rule.cfa_register == REGISTER_SP ? SP_WORD : FP_WORD,
			};
	}
	rule_release(&rule);
	return operand;
}
