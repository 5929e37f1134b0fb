#pragma once

#include "runtime/hotspot/stepper.h"

/* Names a frame of the interpreter, and steps to its caller. Returns false if that cannot be found. */
bool step_from_interpreter(struct stepper *stepper);
