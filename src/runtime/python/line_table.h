/* Finds the source line of an instruction in a code object's line table, whose format changed in 3.10 and in 3.11. */
#pragma once

#include "base/cursor.h"

/*
 * `position` is the instruction's offset in bytes. A negative one gives `first_line`. Returns 0 if the instruction has
 * no line, or the table is damaged.
 */
uint32_t python_line_at(struct cursor table, unsigned minor_version, uint32_t first_line, int32_t position);
