/*
 * Infers unwind rules for code that has no call frame information, or wrong information: musl, the C runtime's stubs,
 * lld's PLT, hand-written assembly and JIT code. It searches for a path through the instructions, and executes that
 * path on symbolic values to see what it does to the stack.
 */
#pragma once

#include "unwind/inference_request.h"
#include "unwind/rule.h"

/*
 * Infers the rule from what the function does between the address and a return. Unless the result is INFERENCE_NONE,
 * the rule needs rule_release().
 */
enum inference infer_from_return(const struct inference_request *request, struct rule *rule);

/*
 * Infers the rule from what the function does between its start, `offset_bytes` before the address, and the address.
 * Returns false if no path between the two is found. If the position of the frame becomes unknown on that path, the
 * rule is RULE_DEAD_END, because following the frame pointer would then give a wrong caller.
 */
bool infer_from_start(const struct inference_request *request, size_t offset_bytes, struct rule *rule);

/*
 * Infers the rule from the nearest prologue before the address, for JIT code that never returns, such as a main loop.
 * The rule has RULE_GUESSED. Returns false if there is none. The request must have `fetch` and `session`.
 */
bool infer_from_prologue(const struct inference_request *request, struct rule *rule);

/*
 * Whether the instructions that come next use the frame pointer to address the frame or to set the stack pointer. This
 * tells about code in which no return can be found, such as an interpreter that ends each step with an indirect jump.
 */
bool uses_frame_pointer(const struct inference_request *request);

/*
 * Whether the address belongs to a program's start-up code, such as _start, which has no caller. `offset_bytes` is the
 * distance from the ELF entry point to the address. Start-up code is short, runs straight through, and never returns.
 */
bool is_entry_code(struct code code, uint64_t offset_bytes);
