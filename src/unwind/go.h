/* Rules for Go code, from the table that its runtime uses for tracebacks. Stripping leaves that in. */
#pragma once

#include "binary/elf/go_table.h"
#include "unwind/rule.h"

/* False if the address is not in Go's code. `go` may be NULL. */
bool go_find_rule(const struct go_table *go, uint64_t address, struct rule *rule);
