/* The inputs and the results of the searches in inference.h. */
#pragma once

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
	/*
	 * The budget. A step is the execution of one instruction. A search that has begun may overdraw it, because its
	 * steps would be wasted if it stopped.
	 */
	int64_t steps;
	bool may_search;
	/* The search has given up, because `may_search` is false or because its code is not there yet. It may succeed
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
	/* JIT code has many calls and long functions, so its search does not look for the path with the fewest calls.
	 */
	bool is_jit_code;
	/* May be NULL. Even then, one search takes a bounded number of steps. */
	struct inference_session *session;
	/*
	 * For code that is not in memory as one piece, and otherwise NULL. Gives the code at `position` bytes from the
	 * address, or returns false if there is none. It is called for each instruction, and `code` is not used.
	 */
	bool (*fetch)(void *context, int64_t position, struct code *code);
	void *context;
};
