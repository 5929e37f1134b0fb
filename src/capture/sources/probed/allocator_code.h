/*
 * Reads the machine code of a file's allocator functions, to learn how they use each other and where they end. It sees
 * through the PLT and the GOT, by which a shared library calls even its own functions.
 */
#pragma once

#include "capture/sources/probed/allocator_functions.h"
#include "capture/uprobes/probe_points.h"

struct allocator_code;

/* All three arguments must outlive the result. */
struct allocator_code *allocator_code_create(struct code_reader *reader, const struct function_list *functions,
                                             ARRAY(const struct allocator_function) allocators);
void allocator_code_free(struct allocator_code *code);
DEFINE_CLEANUP(struct allocator_code *, allocator_code_free)

/*
 * Whether every path through the function leaves the work to another allocator function. A path may do so with a tail
 * call, and in an operator new also with a call.
 */
bool allocator_passes_on(const struct allocator_code *code, const struct allocator_function *function);

/* Whether the function, or one that it calls, calls an allocator function that allocates. True if that is unknown. */
bool allocator_calls_another(struct allocator_code *code, const struct allocator_function *function);

struct allocator_exit {
	uint64_t address;
	/* Bits of enum probe_flag. */
	uint16_t flags;
};

/*
 * Appends the instructions at which a call of the function can end. The search follows tail calls within the file,
 * except those to the functions in `probed`, which take the call over.
 */
struct error *allocator_find_exits(const struct allocator_code *code, uint64_t function, ARRAY(const uint64_t) probed,
                                   ARRAY(struct allocator_exit) *exits);
