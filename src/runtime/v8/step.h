/* Unwinds through V8's builtins and JIT code, none of which has unwind tables. */
#pragma once

#include "runtime/v8/state.h"

enum step_outcome v8_step(struct v8_state *state, struct runtime_step *step);
