/* Turns the symbolic state at the end of a path through a function into an unwind rule. For inference.c. */
#pragma once

#include "unwind/rule.h"
#include "unwind/symbolic.h"

/*
 * Makes the rule for the start of a path, from the caller's registers at its end. REGISTER_SP must have the CFA and
 * REGISTER_RETURN the return address, and neither may be opaque. The rule needs rule_release().
 */
struct rule rule_from_caller_registers(const struct symbolic_state *state);

/*
 * Makes the rule for the end of a path that began at the function's start. Returns false if the path has lost track of
 * the frame or of the return address. The rule is a RULE_OFFSETS.
 */
bool rule_from_function_start(struct symbolic_state *state, struct rule *rule);
