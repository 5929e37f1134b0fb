/*
 * Steps from a frame of JIT code to its caller. Many compilers keep a frame pointer, and following it needs no copy of
 * the code. Where that could skip a caller, the rule is inferred from the instructions instead.
 */
#pragma once

#include "unwind/walk.h"

/* The walk's region must have `copy_jit_code`. Returns false if the caller cannot be found. */
bool walk_step_from_jit_code(struct unwind_walk *walk);
