/*
 * A stack plan lists what a snapshot of a thread will contain, above all which ranges of user memory to copy. It is
 * made before anything is copied, because reserving a record in a ring requires the record's size. stack_planner.h
 * makes a plan, and snapshot.h carries it out.
 */
#pragma once

#include "bpf/common.h"
#include "bpf/snapshot_format.h"

/* The task whose user memory read_user() reads. */
struct user_memory {
	struct task_struct *task;
	/*
	 * Nonzero if `task` is not the current task. This is a whole 64-bit word so that the verifier tracks its value
	 * into loop callbacks. Where it is 0, the verifier then removes the call to the helper that may sleep.
	 */
	__u64 is_other_task;
};

struct stack_range {
	__u64 start;
	__u64 end;
};

struct stack_plan {
	__u64 pc;
	__u64 sp;
	/*
	 * The ranges to copy. `own` is on the stack that the thread is running on. `origin` is on the stack that the
	 * thread switched from, such as the one that a signal interrupted, or a goroutine's. Either may be empty. With
	 * frame-pointer unwinding, they are instead short ranges at the leaf and at the root of the stack.
	 */
	struct stack_range own;
	struct stack_range origin;
	/* These three are copied to the members of the same names in struct snapshot_header. */
	__u64 suspended_sp;
	__u64 return_trampoline;
	__u64 guessed_top;
	/* The kernel address of the next struct return_instance to copy, starting with the thread's innermost one. */
	__u64 next_return_instance;
	__u16 replaced_return_count;
	/* With frame-pointer unwinding: how many frame records (a saved frame pointer and a return address) to copy. */
	__u16 frame_record_count;
	/* Some pages of the ranges may be unreadable, so they are copied one page at a time. */
	bool expects_gaps;
	/* The top of the stack is unknown, so the copy treats the first unreadable page as the top. */
	bool ends_at_gap;
	bool has_user_stack;
	bool is_32_bit;
};

/*
 * Fills in `plan`, which must be zeroed, for the current task. This is a global function, so the verifier checks its
 * many branches once, separately, and not in combination with every branch of the code that copies the stack.
 */
extern int plan_own_snapshot(struct stack_plan *plan, __u32 pid);

/* Copies bytes from the task's user memory. Returns false if they cannot all be read. */
static __always_inline bool read_user(__attribute__((unused)) const struct user_memory *memory, void *bytes,
                                      __u32 size_bytes, __u64 address)
{
	/*
	 * A program that must not sleep cannot call a global function that contains a sleepable helper, even in dead
	 * code. So stack_plan.bpf.c defines READS_ONLY_OWN_TASK to compile the helper out.
	 */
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
 * Whether the task has user registers and a user stack to unwind. Kernel threads do not. Neither do the workers of
 * io_uring and vhost, which are threads of a process but never leave the kernel. During an exec, the registers still
 * belong to the old program. That is detected by end_code, which the kernel sets in the new address space just before
 * it replaces the registers.
 */
static __always_inline bool has_user_stack(struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)) && task->mm->end_code;
}
