/* How a language runtime tells the unwinder the caller of a frame that only the runtime understands. */
#pragma once

#include "unwind/code_region.h"
#include "unwind/state.h"

struct runtime_step {
	/* For a caller this is the return address. */
	uint64_t pc;
	/* False for the innermost frame and for one that a signal interrupted: there the thread was stopped at `pc`. */
	bool is_return_address;
	/* Its `table` is NULL for JIT code. */
	const struct code_region *region;
	/* Read the copied stack with stack_read(). */
	struct stack_memory *memory;

	/*
	 * The frame's registers. A step changes them into the caller's, and clears the `known` bit of those that it
	 * cannot restore.
	 */
	struct registers registers;
	/* A step sets this to the return address. */
	uint64_t caller_pc;
	/* Any number that the runtime wants to find in this frame's struct unwound_frame, whatever the outcome. */
	uint64_t note;
};

enum step_outcome {
	/* The unwinder steps by its own rules. */
	STEP_DECLINED,
	STEP_TAKEN,
	/* The frame is the runtime's, but its caller cannot be found, so the stack is truncated here. */
	STEP_FAILED,
};

/* `context` is that of the code_finder. */
typedef enum step_outcome (*runtime_stepper)(void *context, struct runtime_step *step);
