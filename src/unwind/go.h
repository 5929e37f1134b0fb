/* Makes unwind rules for Go code from .gopclntab, the table for Go's own tracebacks. A stripped binary still has it. */
#pragma once

#include "binary/elf/go_table.h"
#include "unwind/rule.h"

/* Finds the rule for an ELF address. Returns false if `go` is NULL or has no usable entry for the address. */
bool go_find_rule(const struct go_table *go, uint64_t address, struct rule *rule);
