/* All that is known about V8 in one process. */
#pragma once

#include "runtime/runtime.h"
#include "runtime/v8/code_cache.h"
#include "runtime/v8/frame_shape.h"
#include "runtime/v8/known_functions.h"

/* What v8_step() notes about a frame. Frames of C++ have none of these. */
enum v8_note {
	V8_NOTE_JIT = 1 << 0,
	V8_NOTE_BUILTIN = 1 << 1,
	/* The builtin runs in anonymous memory, where it has no name. */
	V8_NOTE_COPIED = 1 << 2,
	/* The frame pointer is that of the caller. */
	V8_NOTE_FRAMELESS = 1 << 3,
	/* The frame is the interpreter's, and is calling a bytecode handler. */
	V8_NOTE_INTERPRETING = 1 << 4,
	V8_NOTE_COLLECTING = 1 << 5,
};

/* What a frame on the stack holds. A slot that was not copied, or not yet pushed, is 0. */
struct v8_frame {
	const struct native_frame *native;
	/* The type of a frame that has a marker, or else 0. */
	int32_t type;
	struct v8_witness witness;
	uint64_t bytecode, bytecode_offset, feedback_vector;
};

struct v8_state {
	struct v8_heap heap;
	struct v8_image image;
	/* Add this to an ELF address to get the address in the process. */
	uint64_t bias;
	struct v8_checker checker;
	struct v8_scripts scripts;
	struct v8_code_cache codes;
	struct v8_known_functions functions;

	/* By the ELF address of an instruction in a builtin. */
	MAP(struct {
		uint64_t key;
		struct v8_frame_shape value;
	}) shapes;
	/* For the start of each large anonymous mapping: the ELF address that it is a copy of, or 0. */
	MAP(struct {
		uint64_t key;
		uint64_t value;
	}) copies;

	/* The ELF address that the interpreter's call of a bytecode handler returns to, or 0. */
	uint64_t dispatch_return;
	bool has_sought_dispatch;

	/* The frames of builtins by their JSFunction, for when that can no longer be read. */
	MAP(struct {
		uint64_t key;
		named_frame value;
	}) builtin_frames;
	bool has_sought_perf_map, has_perf_map;

	/* The current walk has passed a frame of V8's, and what the last of them was. */
	bool has_stepped, may_follow_write_barrier;
	/* The frames of V8 in the current stack. */
	ARRAY(struct v8_frame) frames;
};

/* A frame that is not a function's has twice its type in place of a context. Returns 0 for any other word. */
static inline int32_t v8_frame_type(uint64_t context)
{
	return context < 256 && context % 2 == 0 ? (int32_t)(context / 2) : 0;
}
