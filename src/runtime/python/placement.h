/*
 * Finds, for each Python frame, the native frame of the interpreter loop that runs it. From 3.11, the frames come with
 * marks that point into those native frames. Before, each call of the loop runs one frame, so the two are paired in
 * order.
 */
#pragma once

#include "base/map.h"
#include "runtime/python/layout.h"
#include "runtime/runtime.h"

struct placed_python_frame {
	struct python_frame frame;
	/* The address of the frame's global variables, or 0 from 3.11 on. */
	uint64_t globals;
	/* As for runtime_add_frame(). */
	size_t native_index;
};

/* Set the first two members, and leave the others zero. */
struct frame_placer {
	const struct python_build *build;
	struct runtime_file file;

	/* The addresses from which the interpreter loop has been seen to be called. */
	MAP(struct loop_caller) loop_callers;
	/* The indexes of the current stack's native frames that are in the interpreter loop. */
	ARRAY(size_t) loops;
	/* The result, innermost first. */
	ARRAY(struct placed_python_frame) placed;
};

/* Fills in `loops` and `placed`. */
void frame_placer_run(struct frame_placer *placer, const struct python_frames *frames,
                      const struct native_stack *stack);

size_t frame_placer_memory_bytes(const struct frame_placer *placer);
void frame_placer_deinit(struct frame_placer *placer);
