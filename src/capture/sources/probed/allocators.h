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

/* The rest of this file adapts allocations.c, until that gives the probe set its arguments itself. */
#include "capture/bpf/collector.h"
#include "capture/source.h"
#include "capture/uprobes/probe_set.h"

static inline struct probe_set *probe_set_create_from(const struct capture_parts *parts,
                                                      struct uprobe_programs programs, struct probe_planner planner)
{
	struct probe_set *set =
		probe_set_create(parts->sink, parts->collector, probe_targets_of(parts->options), programs, planner);
	probe_set_read_launched_pid_from(set, &parts->launched_pid);
	return set;
}
#define probe_set_create probe_set_create_from
