/*
 * Folds frames into their callers: a folded frame is left out of its stack, so its self time becomes its caller's, and
 * its callees become its caller's callees.
 */
#pragma once

#include "query/function_language.h"

/* A frame, which may be an inlined one, and what a rule may know about its stack. */
struct frame_in_stack {
	function_id function;
	/* The languages that have frames anywhere in the stack, and those that have frames among the callers. */
	unsigned languages;
	unsigned caller_languages;
	/* The function of the direct caller, or 0. */
	function_id caller;
	bool is_caller_folded;
	/* False if the frame has no callers, or if all of them are folded. */
	bool has_shown_caller;
};

struct folding_rule {
	void *context;
	bool (*folds)(void *context, const struct frame_in_stack *frame);
};

/*
 * Returns an array that is indexed by the stack ids that exist before the call. Each element is that stack without the
 * frames that the rule folds. A truncated stack stays truncated, and a stack that would lose all its frames is left as
 * it is. This adds frames, locations and stacks to the catalog. The caller frees the array.
 */
stack_id *fold_stacks(struct catalog *catalog, struct folding_rule rule);
