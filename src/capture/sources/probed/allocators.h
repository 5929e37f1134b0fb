/*
 * Finds the functions in a file that allocate and free memory, and plans the cheapest safe probes for each, for
 * --alloc.
 */
#pragma once

#include "binary/function_list.h"
#include "capture/uprobes/probe_plan.h"

/*
 * Adds the probes of the file's allocator functions to `plan`. `has_return_probes` is the result of
 * uprobes_may_probe_returns(). It sets `*allocates` if any of the functions allocates, and otherwise leaves it alone.
 * If one function cannot be probed, it fails and leaves the plan empty, since partial counts would mislead.
 */
struct error *allocators_plan(const struct function_list *functions, bool has_return_probes, struct probe_plan *plan,
                              bool *allocates);
