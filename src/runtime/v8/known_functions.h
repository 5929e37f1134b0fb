/* The functions that frames of the interpreter, of baseline code and of builtins have been found to belong to. */
#pragma once

#include "runtime/frame_cache.h"
#include "runtime/v8/functions.h"

struct v8_known_function {
	struct v8_function function;
	struct v8_evidence evidence;
	ARRAY(struct v8_position_row) positions;
	/* By offset in the script. */
	ARRAY(struct cached_frame) frames;
};

/* Set the first two members, and leave the others zero. */
struct v8_known_functions {
	struct v8_checker *checker;
	struct v8_scripts *scripts;
	/* By the address of the BytecodeArray, or for a builtin by that of the SharedFunctionInfo. */
	MAP(struct {
		uint64_t key;
		struct v8_known_function *value;
	}) by_address;
};

void v8_known_functions_deinit(struct v8_known_functions *functions);

/*
 * Bytecode does not point to its function. This returns the cached function, or reads it anew if `shared` turns out to
 * own the bytecode. The result is NULL if neither works, and may have broken evidence.
 */
struct v8_known_function *v8_find_owner(struct v8_known_functions *functions, uint64_t bytecode, uint64_t shared);

/* Returns NULL unless `shared` is a builtin, or a function of the embedder's. */
struct v8_known_function *v8_find_builtin(struct v8_known_functions *functions, uint64_t shared);

named_frame v8_name_known_function(struct v8_heap *heap, struct v8_known_function *known, int32_t script_offset);
