/* From the places where a function begins and ends to points of a plan, with the cookies of bpf/probe_records.h. */
#pragma once

#include "base/array.h"
#include "bpf/probe_records.h"
#include "capture/uprobes/probe_points.h"
#include "capture/uprobes/probe_set.h"

/* `flags` is of enum probe_flag. With HAS_RETURN_PROBE the entry must have been found with NEEDS_STACK_POINTER. */
void plan_entry(struct probe_plan *plan, struct function_entry entry, uint16_t flags, uint16_t subject);

/* `addresses` is an array. */
void plan_addresses(struct probe_plan *plan, ARRAY(const uint64_t) addresses, uint16_t flags, uint16_t subject);

void plan_exits(struct probe_plan *plan, const struct function_exits *exits);
