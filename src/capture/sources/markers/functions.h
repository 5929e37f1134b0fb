/* Names for the functions that -finstrument-functions reports by address. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "process/processes.h"

/* Starts as all zeros. */
struct function_names {
	struct {
		struct code_file *key;
		/* An array, by address. */
		ARRAY(struct function_symbol) value;
	} * by_file;
};

void function_names_deinit(struct function_names *names);

/* A new string. It reads only symbol tables, since waiting for debug files would let the span ring overflow. */
char *function_names_find(struct function_names *names, struct processes *processes, uint32_t pid, uint64_t address,
                          uint64_t time_ns);
