/* The runtime for CPython 3.9 to 3.15. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime python_runtime;
