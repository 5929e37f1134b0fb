/*
 * Infers unwind rules for code that has no call frame information, such as musl, the C runtime's stubs, lld's PLT and
 * hand-written assembly. It executes the instructions on symbolic values, to see what they do to the stack. In each
 * function here, `code` is positioned at the address in question.
 */
#pragma once

#include "unwind/instruction.h"
#include "unwind/rule.h"

/* How far an inferred rule can be trusted. */
enum inference {
	/* No rule was found. */
	INFERENCE_NONE,
	/* The path to the return leads past a call. If that call never returns, the rule comes from unrelated code. */
	INFERENCE_LIKELY,
	INFERENCE_SURE,
};

/*
 * Infers the rule from what the function does between the address and a return. Set `after_call` if the address is a
 * return address, so that a call has just ended there.
 */
enum inference infer_from_return(struct code code, bool after_call, struct rule *rule);

/*
 * Infers the rule from what the function does between its start, `offset_bytes` before the address, and the address.
 * Returns false if no path between the two is found. If the position of the frame becomes unknown on that path, the
 * rule is RULE_DEAD_END, because following the frame pointer would then give a wrong caller.
 */
bool infer_from_start(struct code code, size_t offset_bytes, struct rule *rule);

/*
 * Whether the address belongs to a program's start-up code, such as _start, which has no caller. `offset_bytes` is the
 * distance from the ELF entry point to the address. Start-up code is short, runs straight through, and never returns.
 */
bool is_entry_code(struct code code, uint64_t offset_bytes);
