/* Converts DWARF call frame information (CFI), from .eh_frame or .debug_frame, into unwind rules. libdw parses it. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/rule.h"

/*
 * Finds the rule for an ELF address. The rule does not refer to `cfi`, and needs rule_release(). Returns false, with
 * `rule` unchanged, if `cfi` is NULL or has nothing usable for the address.
 */
bool cfi_find_rule(Dwarf_CFI *cfi, uint64_t address, struct rule *rule);

/* Whether a stack frame exists at the first address beyond those that share the rule of this address. */
bool cfi_next_row_has_frame(Dwarf_CFI *cfi, uint64_t address);
