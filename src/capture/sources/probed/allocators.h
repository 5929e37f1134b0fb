/* Which functions of a file allocate and free, and the cheapest safe way to probe them. */
#pragma once

#include "binary/function_list.h"
#include "capture/uprobes/probe_set.h"

/*
 * `has_return_probes` is from uprobes_may_probe_returns(). Sets `*allocates` if one of them allocates. Fails for the
 * first that cannot be probed, and then plans none.
 */
struct error *allocators_plan(const struct function_list *functions, bool has_return_probes, struct probe_plan *plan,
                              bool *allocates);
