/* One piece of code that V8 has compiled, and the functions at each of its instructions. */
#pragma once

#include "runtime/v8/functions.h"

enum v8_code_kind {
	/* A wrapper, or a copy of the interpreter's entry. */
	V8_CODE_STUB,
	V8_CODE_REGEXP,
	/* From Sparkplug. Its frames are those of the interpreter. */
	V8_CODE_BASELINE,
	/* From Maglev or TurboFan. */
	V8_CODE_OPTIMIZED,
};

struct v8_inlining {
	/* An index into the code's functions. */
	size_t function;
	struct v8_position call;
};

struct v8_code {
	uint64_t start, end;
	enum v8_code_kind kind;
	struct v8_evidence evidence;
	ARRAY(struct v8_position_row) positions;

	/* For baseline code: its BytecodeArray, and the end of the call that builds its frame. */
	uint64_t bytecode;
	uint64_t frameless_end;

	/* For optimized code. The first function is the outermost. */
	ARRAY(struct v8_function) functions;
	ARRAY(struct v8_inlining) inlinings;
	MAP(struct {
		struct v8_position key;
		named_frame value;
	}) frames;
};

/* Accepts NULL. */
void v8_code_free(struct v8_code *code);

/* Names an instruction of optimized code, with the calls that are inlined there. Returns 0 if it cannot. */
named_frame v8_code_name_frame(struct v8_heap *heap, struct v8_code *code, uint64_t address);
