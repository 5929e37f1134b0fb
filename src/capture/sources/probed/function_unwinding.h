/*
 * Plans the probes with which --span-func sees calls end without returning: at an exception, a longjmp(), a panic in
 * Rust or Go, and runtime.Goexit().
 */
#pragma once

#include "binary/function_list.h"
#include "capture/sources/probed/function_points.h"

/* A function in one file through which calls end in such a way. */
struct unwinding_function {
	uint64_t address;
	/* Bits of enum probe_flag. */
	uint16_t flags;
	/* If this is not NULL, the probe is on the function's call of the function with this name, and not on its
	 * entry. */
	const char *callee;
};

/* The caller frees the array. */
ARRAY(struct unwinding_function) find_unwinding_functions(const struct function_list *functions);

/* Adds nothing if the function cannot be probed. The calls that it ends are then abandoned later. */
void plan_unwinding_function(struct probe_plan *plan, struct code_reader *reader, const struct function_list *functions,
                             const struct unwinding_function *function);
