/* The frames that stand for a state of a language's runtime, such as a wait for the GIL (model/language.h). */
#pragma once

#include "model/catalog.h"

struct runtime_state {
	const char *frame_name;
	/* For JSON. */
	const char *key;
	/* Heads a list of waits in this state. */
	const char *title;
	/* Completes "the thread was ...". */
	const char *phrase;
	/* For a wait: completes "the awaited thread ...", if that thread's role is certain. Otherwise NULL. */
	const char *awaited_phrase;
	bool is_wait;
};

/* NULL for an ordinary function. */
const struct runtime_state *runtime_state_of_function(const struct catalog *catalog, function_id function);

/* The state of the stack's innermost frame of a language that is not a stub, or NULL if that is a function. */
const struct runtime_state *runtime_state_of_stack(const struct catalog *catalog, stack_id stack);
