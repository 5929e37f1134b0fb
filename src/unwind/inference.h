/*
 * Infers unwind rules for code that has no call frame information, or wrong one: musl, the C runtime's stubs, lld's
 * PLT, hand-written assembly and JIT code. It searches for a path through the instructions, and executes that path on
 * symbolic values to see what it does to the stack.
 */
#pragma once

#include "unwind/rule.h"
#include "unwind/symbolic.h"

/* How far an inferred rule can be trusted, in ascending order. */
enum inference {
	/* No rule was found. */
	INFERENCE_NONE,
	/*
	 * The path rests on an assumption that is often false, such as where an indirect jump leads. The rule has
	 * RULE_GUESSED.
	 */
	INFERENCE_GUESS,
	/* The path to the return leads past a call. If that call never returns, the rule comes from unrelated code. */
	INFERENCE_LIKELY,
	INFERENCE_SURE,
};

/* What the code does between one address and a return. */
struct return_summary {
	/* Copied from the session. `code_id` is 0 in an unused summary. */
	uint64_t code_id;
	uint64_t address;
	enum inference inference;
	/* The caller's registers, in terms of the registers and the memory at the address. */
	struct symbolic_state at_return;
};

enum {
	SUMMARY_COUNT = 512
};

/* What a series of searches shares: a budget that limits their time, and results that they can reuse. */
struct inference_session {
	/* The budget. A step is the execution of one instruction. */
	unsigned steps;
	/* The search has given up, because `steps` reached 0 or because its code is not there yet. It may succeed
	 * later. */
	bool is_cut_short;
	/* Set these before each search: a number other than 0 that identifies the code, and the request's address. */
	uint64_t code_id;
	uint64_t address;
	struct return_summary summaries[SUMMARY_COUNT];
};

struct inference_request {
	/* Positioned at the address whose rule is wanted. */
	struct code code;
	/* The address is a return address, so a call has just ended there. */
	bool after_call;
	/* May be NULL. Even then, one search takes a bounded number of steps. */
	struct inference_session *session;
	/*
	 * For code that is not in memory as one piece, and otherwise NULL. Gives the code at `position` bytes from the
	 * address, or returns false if there is none. It is called for each instruction, and `code` is not used.
	 */
	bool (*fetch)(void *context, int64_t position, struct code *code);
	void *context;
};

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
 * Whether the instructions that come next use the frame pointer to address the frame or to set the stack pointer. This
 * tells about code in which no return can be found, such as an interpreter that ends each step with an indirect jump.
 */
bool uses_frame_pointer(const struct inference_request *request);

/*
 * Whether the address belongs to a program's start-up code, such as _start, which has no caller. `offset_bytes` is the
 * distance from the ELF entry point to the address. Start-up code is short, runs straight through, and never returns.
 */
bool is_entry_code(struct code code, uint64_t offset_bytes);
