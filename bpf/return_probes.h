/*
 * Lets a stack snapshot show a thread as it would be without uprobes. They change a thread in two ways. A return probe
 * replaces a return address on the stack with the address of a trampoline. And a probed instruction is executed out of
 * line, from a copy in the page that also holds that trampoline.
 */
#pragma once

#include "bpf/stack_plan.h"

/* How many bytes a call instruction pushes onto the stack. */
#ifdef __TARGET_ARCH_x86
#define CALL_PUSHES_BYTES 8
#else
#define CALL_PUSHES_BYTES 0
#endif

/* An upper bound both on the trampoline's length and on the number of bytes that it pushes onto the stack. */
#define TRAMPOLINE_BYTES 32

static __always_inline struct replaced_return read_replaced_return(struct return_instance *instance)
{
	return (struct replaced_return){ BPF_CORE_READ(instance, stack) + CALL_PUSHES_BYTES,
		                         BPF_CORE_READ(instance, orig_ret_vaddr) };
}

static __always_inline bool has_hit_probes(struct task_struct *task)
{
	return bpf_core_field_exists(task->utask) && task->utask;
}

/* The address that return probes put on the task's stack, or 0. */
static __always_inline __u64 return_trampoline_of(struct task_struct *task)
{
	return has_hit_probes(task) ? BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr) : 0;
}

/* The kernel address of the task's innermost struct return_instance, or 0. */
static __always_inline __u64 innermost_return_instance(struct task_struct *task)
{
	return has_hit_probes(task) ? (__u64)BPF_CORE_READ(task, utask, return_instances) : 0;
}

/*
 * Notes in the plan how many return addresses the kernel has replaced. If the thread is running the trampoline or an
 * out-of-line instruction, this also sets the plan's `pc` and `sp` to the matching position in the program.
 */
static __always_inline void plan_return_probes(struct stack_plan *plan, struct task_struct *task)
{
	if (!has_hit_probes(task))
		return;
	struct uprobe_task *probing = task->utask;
	__u32 count = BPF_CORE_READ(probing, depth);
	plan->replaced_return_count = count < REPLACED_RETURN_LIMIT ? count : REPLACED_RETURN_LIMIT;

	struct replaced_return innermost = read_replaced_return((void *)innermost_return_instance(task));
	__u64 copy = BPF_CORE_READ(probing, xol_vaddr);
	if (plan->pc - return_trampoline_of(task) < TRAMPOLINE_BYTES && innermost.sp - plan->sp <= TRAMPOLINE_BYTES) {
		plan->pc = innermost.address;
		plan->sp = innermost.sp;
	} else if (copy && plan->pc - copy < 16) {
		plan->pc += BPF_CORE_READ(probing, vaddr) - copy;
	}
}

/* The current function's real return address, given the one on the stack, which a return probe may have replaced. */
static __always_inline __u64 original_return_address(struct task_struct *task, __u64 address)
{
	if (address != return_trampoline_of(task))
		return address;
	return read_replaced_return((void *)innermost_return_instance(task)).address;
}

/* Reads the struct return_instance at the kernel address `*next`, and advances `*next` to the one further out. */
static __always_inline struct replaced_return take_replaced_return(__u64 *next)
{
	if (!bpf_core_type_exists(struct return_instance))
		return (struct replaced_return){ 0 };
	struct return_instance *instance = (void *)*next;
	*next = (__u64)BPF_CORE_READ(instance, next);
	return read_replaced_return(instance);
}
