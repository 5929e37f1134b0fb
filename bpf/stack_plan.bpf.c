/*
 * The parts of stack planning that exist once, and that all programs which take snapshots share: the tables of stack
 * hints, and plan_own_snapshot(). See stack_plan.h.
 */
#define READS_ONLY_OWN_TASK
#include "bpf/stack_planner.h"

struct stack_hints stack_hints;

__noinline int plan_own_snapshot(struct stack_plan *plan, __u32 pid)
{
	/* The verifier assumes that a global function's pointer argument may be NULL. */
	if (plan)
		plan_snapshot(plan, &(struct user_memory){ .task = bpf_get_current_task_btf() }, pid);
	return 0;
}
