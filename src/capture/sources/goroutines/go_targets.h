/* Tells before a recording starts whether its target is a Go program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* Whether one of the processes runs a Go program, or the first word of `command`, which may be NULL, names one. */
bool has_go_target(ARRAY(const uint32_t) pids, const char *const *command);
