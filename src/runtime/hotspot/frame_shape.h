/*
 * Tells from the instructions around a pc how much of its frame an interrupted function has built. The results are
 * only the first thing to try, since the unwinder checks the caller that they lead to.
 */
#pragma once

#include "unwind/machine.h"

enum frame_shape {
	SHAPE_COMPLETE,
	/* As on entry: the return address is on top of the stack, or in the link register. */
	SHAPE_NONE,
	/* Only the caller's frame pointer and the return address are on the stack. */
	SHAPE_RECORD,
	/* The frame has its full size, but the caller's frame pointer and link register are not saved in it. */
	SHAPE_ALLOCATED,
	/* An interpreted frame has its frame pointer, but the slot for the caller's stack pointer is still stale. */
	SHAPE_LINKED,
	/* An interpreted frame is gone, and the caller's stack pointer is in a scratch register. */
	SHAPE_LEFT,
	/* The same, and the return address is in a register too. */
	SHAPE_RETURNING,
};

enum {
	CODE_BEFORE_BYTES = 48,
	CODE_AFTER_BYTES = 16
};

/* The pc is at `bytes + CODE_BEFORE_BYTES`. */
struct code_window {
	uint8_t bytes[CODE_BEFORE_BYTES + CODE_AFTER_BYTES];
};

/* For compiled methods and stubs. */
enum frame_shape compiled_frame_shape(const struct code_window *code);

/* For the interpreter's code that enters a method or returns from one. */
enum frame_shape interpreted_frame_shape(const struct code_window *code);

bool window_follows_call(const struct code_window *code);

/* Whether the code at the pc begins by making a frame record and pointing the frame pointer to it. */
bool window_sets_frame_pointer(const struct code_window *code);

/*
 * In the code of one of the interpreter's method entries: the offset just after the instruction that points the frame
 * pointer to the new frame, or 0 if the code makes no frame.
 */
size_t find_interpreted_frame_start(const uint8_t *code, size_t size_bytes);
