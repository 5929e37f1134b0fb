/* Chooses the instructions of the Go runtime that bpf/goroutines.bpf.c needs. Errors call the program "it". */
#pragma once

#include "binary/function_list.h"
#include "capture/uprobes/code_reader.h"
#include "capture/uprobes/probe_plan.h"

/* Each adds all of its points, or fails and adds none: with only some of them, the figures would be wrong. */
struct error *plan_goroutine_waits(struct probe_plan *plan, struct code_reader *reader,
                                   const struct function_list *functions);
struct error *plan_world_stops(struct probe_plan *plan, struct code_reader *reader,
                               const struct function_list *functions);
