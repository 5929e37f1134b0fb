/*
 * Makes the plan for a snapshot (see stack_plan.h). The entry point is plan_snapshot(). For DWARF unwinding, it plans
 * to copy whole stacks, whose bounds stack_extent.h finds. For --unwind fp, it plans to copy the chain of frame
 * records.
 */
#pragma once

#include "bpf/return_probes.h"
#include "bpf/stack_extent.h"

/*
 * With frame-pointer unwinding, a little of the stack is also copied at each end of the chain of frame records. Leaf
 * functions often have no frame record, and neither does the C library's code that calls a thread's first function.
 */
#define LEAF_COPY_BYTES 128
#define ROOT_COPY_BYTES 640

/* Tests for the 32-bit user code segment (__USER32_CS) on x86-64, and for PSR_MODE32_BIT on arm64. */
static __always_inline bool is_32_bit(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return *(__u16 *)&user_registers_of(task)->cs == 0x23;
#else
	return user_registers_of(task)->pstate & 0x10;
#endif
}

static __always_inline __u64 program_counter(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return user_registers_of(task)->ip;
#else
	return user_registers_of(task)->pc;
#endif
}

struct frame_chain_walk {
	const struct user_memory *memory;
	/* The addresses of the next frame record to read, and of the last one that was counted. */
	__u64 next;
	__u64 last;
	__u32 count;
};

/* A bpf_loop() callback that follows one link of the frame-pointer chain. Returns 1 at the end of the chain. */
static __attribute__((unused)) long count_frame_record(__attribute__((unused)) __u32 index,
                                                       struct frame_chain_walk *walk)
{
	__u64 record = walk->next;
	/*
	 * Code without frame pointers often leaves the register pointing at argv, just above the main stack. That is
	 * not a frame record.
	 */
	if (!may_be_pointer(record) || record - walk->memory->task->mm->start_stack < MAIN_STACK_SPAN_BYTES ||
	    !read_user(walk->memory, &walk->next, sizeof(walk->next), record))
		return 1;
	walk->count++;
	walk->last = record;
	/*
	 * A caller's frame is at a higher address, unless it is on another stack. So a link that leads downwards by
	 * less than the size of a stack is invalid, and ends the walk.
	 */
	return record - walk->next < STACK_COPY_LIMIT;
}

static __always_inline void plan_frame_records(struct stack_plan *plan, const struct user_memory *memory)
{
	struct frame_chain_walk walk = { .memory = memory, .next = frame_pointer(memory->task) };
	bpf_loop(FRAME_RECORD_LIMIT, count_frame_record, &walk, 0);
	plan->frame_record_count = walk.count;
	plan->own = (struct stack_range){ plan->sp, plan->sp + LEAF_COPY_BYTES };
	plan_other_range(plan, walk.last, walk.last + ROOT_COPY_BYTES);
}

/*
 * Truncates a range to STACK_COPY_LIMIT, extends it downwards by the red zone, and aligns both ends to 8 bytes. A range
 * that is unset or inverted becomes empty.
 */
static __always_inline void finalize_range(struct stack_range *range)
{
	__u64 size_bytes = range->end - range->start;
	if (!range->start || range->end < range->start) {
		*range = (struct stack_range){ 0 };
		return;
	}
	range->end = (range->start + (size_bytes < STACK_COPY_LIMIT ? size_bytes : STACK_COPY_LIMIT)) & ~7ULL;
	range->start = (range->start - RED_ZONE_BYTES) & ~7ULL;
}

/*
 * Fills in `plan`, which must be zeroed. The plan has nothing to copy if the task has no user stack or runs 32-bit
 * code.
 */
static __always_inline void plan_snapshot(struct stack_plan *plan, const struct user_memory *memory, __u32 pid)
{
	struct task_struct *task = memory->task;
	if (!has_user_stack(task))
		return;
	plan->has_user_stack = true;
	plan->pc = program_counter(task);
	plan->sp = user_registers_of(task)->sp;
	if (is_32_bit(task)) {
		plan->is_32_bit = true;
		return;
	}
	plan_return_probes(plan, task);
	if (settings.uses_frame_pointers)
		plan_frame_records(plan, memory);
	else
		plan_stacks(plan, memory, pid);
	finalize_range(&plan->own);
}
