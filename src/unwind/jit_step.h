/*
 * Steps from a frame of JIT code to its caller, by a rule that is inferred from a copy of the code. The frame pointer
 * is followed instead where the compiler has proved to keep one, and where there is no rule but no caller can be
 * skipped.
 */
#pragma once

#include "unwind/walk.h"

/* The walk's region must have `copy_jit_code`. Returns false if the caller cannot be found. */
bool walk_step_from_jit_code(struct unwind_walk *walk);
