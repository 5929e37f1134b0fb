/* Names the JavaScript functions in a stack that v8_step() has helped to unwind. */
#pragma once

#include "runtime/v8/state.h"

void v8_merge(struct v8_state *state, const struct runtime_sample *sample, const struct native_stack *stack);
