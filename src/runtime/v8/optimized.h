/* Reads which functions optimized code consists of, from the data that V8 keeps for deoptimizing it. */
#pragma once

#include "runtime/v8/code.h"

/* Fills in the functions, inlinings and positions of `code`, and completes its evidence with one guard. */
bool v8_read_optimized_code(struct v8_scripts *scripts, uint64_t deoptimization_data, uint64_t position_table,
                            struct v8_code *code);
