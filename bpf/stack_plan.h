/* What a snapshot of a thread will hold. It is settled first, because a record's size must be known to reserve it. */
#pragma once

#include "bpf/common.h"
#include "bpf/snapshot_format.h"

struct user_memory {
	struct task_struct *task;
	/* A whole word, so that the verifier knows its value in callbacks and drops the helper that may sleep. */
	__u64 is_other_task;
};

struct stack_range {
	__u64 start;
	__u64 end;
};

struct stack_plan {
	__u64 pc;
	__u64 sp;
	/* On the stack that the thread is on, and on the one that it came from. Either may be empty. */
	struct stack_range own;
	struct stack_range origin;
	/* These three as in struct snapshot_header. */
	__u64 suspended_sp;
	__u64 return_trampoline;
	__u64 guessed_top;
	/* The address of the kernel's innermost struct return_instance. */
	__u64 probed_return;
	__u16 probed_return_count;
	__u16 frame_record_count;
	bool expects_gaps;
	/* Nothing is known of the top, so the first gap is taken for it. */
	bool ends_at_gap;
	bool has_user_stack;
	bool is_32_bit;
};

/*
 * Fills in a zeroed plan for the current task. It is global, so the verifier goes through its many branches once, and
 * not again with each of the copy's.
 */
extern int plan_own_snapshot(struct stack_plan *plan, __u32 pid);

static __always_inline bool read_user(__attribute__((unused)) const struct user_memory *memory, void *bytes,
                                      __u32 size_bytes, __u64 address)
{
	/* A global function that so much as names a helper which may sleep cannot be called where that is forbidden. */
#ifndef READS_ONLY_OWN_TASK
	if (memory->is_other_task)
		return !bpf_copy_from_user_task(bytes, size_bytes, (void *)address, memory->task, 0);
#endif
	return !bpf_probe_read_user(bytes, size_bytes, (void *)address);
}

static __always_inline struct user_registers *user_registers_of(struct task_struct *task)
{
	return (void *)bpf_task_pt_regs(task);
}

static __always_inline __u64 frame_pointer(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return user_registers_of(task)->bp;
#else
	return user_registers_of(task)->regs[29];
#endif
}

/*
 * The workers of io_uring and vhost are threads of a process, but never leave the kernel. During an exec the registers
 * are still the old program's, and the new one's end_code is set just before they change.
 */
static __always_inline bool has_user_stack(struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)) && task->mm->end_code;
}
