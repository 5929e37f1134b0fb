/*
 * Unwinds Go code. The rules come from .gopclntab, the table for Go's own tracebacks, which a stripped binary still
 * has. A few functions of the runtime move a thread between a goroutine's stack and the thread's system stack. Their
 * rules have a RULE_GO_ROLE, and the step to their callers also needs the snapshot's SECTION_GO_THREAD.
 */
#pragma once

#include "binary/elf/go_table.h"
#include "unwind/rule.h"

/* Finds the rule for an ELF address. Returns false if `go` is NULL or has no usable entry for the address. */
bool go_find_rule(const struct go_table *go, uint64_t address, struct rule *rule);

/* What one walk up a stack has learned about the thread. It starts as zeros. */
struct go_walk {
	/* NULL if the snapshot has no SECTION_GO_THREAD. */
	const struct go_thread *thread;
	/* Where the walk continues when it next moves to the goroutine's stack, and to the system stack. */
	uint64_t goroutine_sp;
	uint64_t system_sp;
	bool is_in_call;
	/* The thread has given up the goroutine that entered the system stack, and may have taken another. */
	bool is_scheduling;
};

/* Call this when the walk reaches a frame whose rule has a RULE_GO_ROLE. Returns whether the frame is the root. */
bool go_enter_frame(struct go_walk *walk, const struct rule *rule, bool is_return_address,
                    const struct snapshot *snapshot);

/* Takes the place of rule_apply() for the frame that was last given to go_enter_frame(). */
bool go_step(struct go_walk *walk, const struct rule *rule, struct stack_memory *memory, struct registers *registers,
             uint64_t *caller_pc);
