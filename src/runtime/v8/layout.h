/*
 * Where one build of V8 keeps things. Node exports many offsets and type numbers as v8dbg_* variables, and a table of
 * versions has the rest. All offsets are in bytes, from the untagged start of an object.
 */
#pragma once

#include "binary/exports.h"

/* These are the same in all supported versions. */
enum {
	V8_MAP_INSTANCE_TYPE = 12,
	/* The length of an array is a Smi. */
	V8_ARRAY_LENGTH = 8,
	V8_ARRAY_DATA = 16,
	V8_SHARED_DATA = 8,
	V8_FEEDBACK_VECTOR_SHARED = 24,
	V8_SCRIPT_ID = 64,

	/*
	 * The slots of a frame, from its frame pointer. A frame that is not a function's has a marker as its context.
	 */
	V8_FRAME_CONTEXT = -8,
	V8_FRAME_FUNCTION = -16,
	V8_FRAME_BYTECODE = -32,
	V8_FRAME_BYTECODE_OFFSET = -40,
	/* Only from V8 12 on. */
	V8_FRAME_FEEDBACK_VECTOR = -48,
	/* The function that a builtin written in C++ was called as. */
	V8_EXIT_FRAME_TARGET = 24,
};

/* The format of the descriptions of frames that V8 keeps for deoptimization. */
struct v8_translation_format {
	/* A digit for each opcode. The last opcode repeats operations of an earlier translation. */
	const char *operand_counts;
	/* The first of the two opcodes that begin a translation. */
	uint8_t begin_opcode;
	/* Where Maglev's table of safepoints has its number of entries. */
	uint8_t safepoint_count;
};

/* What the v8dbg_* variables do not tell. */
struct v8_version {
	int major, minor;
	/* Instructions follow the header of a Code object, and not that of a separate InstructionStream. */
	bool has_code_in_one_object;
	/* A ScopeInfo has its flags as a plain number, and its source range before its variables. */
	bool has_fixed_scope_range;
	/* A position table has two flags in the low bits of each code offset, and not one in its sign. */
	bool has_position_flags;
	bool has_feedback_vector_in_frame;
	uint8_t code_deoptimization_data, code_flags, code_size;
	uint8_t regexp_kind;
	uint8_t bytecode_positions;
	uint8_t script_source_url;
	/* The index of the literals in deoptimization data. The indexes of later elements follow from it. */
	uint8_t literals_index;
	/* Its `operand_counts` is NULL unless Maglev's code lacks position tables. */
	struct v8_translation_format translations;
};

/* A member is -1 if this version has no such thing. */
struct v8_layout {
	const struct v8_version *version;
	int32_t function_shared, shared_name, shared_script, bytecode_data, instructions_header_bytes;
	int32_t map_type, function_type, shared_type, shared_wrapper_type, scope_type, script_type, debug_info_type;
	int32_t bytecode_type, interpreter_data_type, feedback_vector_type, code_type, instructions_type;
	int32_t byte_array_type, trusted_byte_array_type;
	int32_t baseline_kind;
	int32_t entry_frame, construct_entry_frame, stub_frame, builtin_exit_frame;
	int32_t wasm_frame, wasm_segment_frame, regexp_frame;
};

bool v8_is_in_exports(const struct exports *exports);

/* Fails, with a message for the user, unless the binary has a supported build of V8. */
struct error *v8_layout_read(const struct binary *binary, struct v8_layout *layout);
