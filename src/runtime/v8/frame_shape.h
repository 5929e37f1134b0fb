/*
 * V8's code keeps a frame pointer. But a thread may be interrupted in a prologue, in an epilogue or in a builtin that
 * makes no frame. This tells such places by following the instructions that would run next.
 */
#pragma once

#include "unwind/instruction.h"

enum v8_shape_kind {
	/* The frame pointer points to the frame of this code. */
	V8_SHAPE_FRAMED,
	/* The frame pointer is the caller's. The return address is `place` bytes above the stack pointer. */
	V8_SHAPE_RETURN_ON_STACK,
	/* The frame pointer is the caller's. The return address is in the register with the number `place`. */
	V8_SHAPE_RETURN_IN_REGISTER,
};

struct v8_frame_shape {
	enum v8_shape_kind kind;
	int32_t place;
	/* The signs were weak, such as an indirect jump, which is usually a tail call but may be a `switch`. */
	bool is_guess;
};

/* Follows a limited number of instructions. Code that shows no sign of its shape within them counts as framed. */
struct v8_frame_shape v8_find_frame_shape(struct code code, bool is_builtin);

/* Whether a call that returns to this position is the interpreter's call of a bytecode handler. */
bool v8_follows_dispatch(struct code code);
