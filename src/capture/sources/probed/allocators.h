/* Plans the cheapest safe probes for the functions in a file that allocate and free memory, for --alloc. */
#pragma once

#include "binary/function_list.h"
#include "capture/uprobes/probe_plan.h"

/* What allocators_plan() has found in a file. */
enum allocator_finding {
	FOUND_NO_ALLOCATOR,
	FOUND_KNOWN_ALLOCATOR,
	/* It has functions with the standard names, and may have others that allocate too. */
	FOUND_UNKNOWN_ALLOCATOR,
};

/*
 * Adds the probes of the file's allocator functions to `plan`. `has_return_probes` is the result of
 * uprobes_may_probe_returns(). If one function cannot be probed, it fails and leaves the plan empty, since partial
 * counts would mislead.
 */
struct error *allocators_plan(const struct function_list *functions, bool has_return_probes, struct probe_plan *plan,
                              enum allocator_finding *finding);
