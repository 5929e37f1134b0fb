/* Java frames, thread names and the causes of waits, from the memory of OpenJDK's virtual machine. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime hotspot_runtime;
