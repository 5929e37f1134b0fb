/* Reads the name, the script and the lines of a function, from its SharedFunctionInfo. */
#pragma once

#include "runtime/v8/evidence.h"
#include "runtime/v8/positions.h"

struct v8_script;

/* A script that moves is read again. */
struct v8_script_key {
	uint64_t address, id, source, name;
};

/* Set `heap`, and leave the other members zero. */
struct v8_scripts {
	struct v8_heap *heap;
	MAP(struct {
		struct v8_script_key key;
		struct v8_script *value;
	}) by_key;
	/* The line ends of all scripts, by their hash. Each worker has its own copy of the same scripts. */
	MAP(struct {
		uint64_t key;
		ARRAY(int32_t) value;
	}) line_tables;
};

void v8_scripts_deinit(struct v8_scripts *scripts);

struct v8_function {
	/* "" if a builtin has no name. */
	char *name;
	/* NULL for a builtin. It lives as long as the struct v8_scripts. */
	const struct v8_script *script;
	/* The function's range in the script. */
	int32_t start, end;
	/* Equal for all readings of the function. */
	uint64_t identity;
	/* For the function's evidence. */
	uint64_t witnessed_from_ns;
};

/*
 * Returns false unless `shared` is a builtin or a function that has been compiled. If `evidence` is not NULL, it gets
 * the function's address and identity, and up to two guards.
 */
bool v8_function_read(struct v8_scripts *scripts, uint64_t shared, struct v8_function *function,
                      struct v8_evidence *evidence);
void v8_function_deinit(struct v8_function *function);

/* Names a place in the function. An offset that lies outside the function gives its first line. */
named_frame v8_function_name_frame(struct v8_heap *heap, const struct v8_function *function, int32_t script_offset,
                                   named_frame inlined_into);

/* The BytecodeArray of a SharedFunctionInfo, or of what that or baseline code has in its place. 0 if there is none. */
uint64_t v8_find_bytecode(struct v8_heap *heap, uint64_t object);

/* V8 makes this table only when it needs it, so there may be no rows. The caller frees the array. */
ARRAY(struct v8_position_row) v8_read_positions(struct v8_heap *heap, uint64_t table);
ARRAY(struct v8_position_row) v8_read_bytecode_positions(struct v8_heap *heap, uint64_t bytecode);
