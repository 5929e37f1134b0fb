/*
 * A stack plan lists what a snapshot of a thread will contain, above all which ranges of user memory to copy. It is
 * made before anything is copied, because reserving a record in a ring requires the record's size. stack_planner.h
 * makes a plan, and snapshot.h carries it out.
 */
#pragma once

#include "bpf/common.h"
#include "bpf/snapshot_format.h"

#ifdef __TARGET_ARCH_x86
#define USER_ADDRESS_END (1ULL << 47)
/* The red zone: a leaf function may save registers this far below the stack pointer. */
#define RED_ZONE_BYTES 128
#else
#define USER_ADDRESS_END (1ULL << 48)
/* arm64 has no red zone, but Go keeps a frame record just below the stack pointer. */
#define RED_ZONE_BYTES 16
#endif

/* The kernel places no other mapping within this distance below the top of the main thread's stack. */
#define MAIN_STACK_SPAN_BYTES (128 << 20)

/* Defined in stack_plan.bpf.c. */
extern struct stack_hints stack_hints;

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

/* The programs that take snapshots have no BPF stack space to spare, so this struct must not grow. */
struct stack_plan {
	__u64 pc;
	__u64 sp;
	/*
	 * The ranges to copy. `own` is on the stack that the thread is running on. `others` are on the stacks that the
	 * thread switched from, such as the one that a signal interrupted, or a goroutine's. The empty ones come last.
	 * With frame-pointer unwinding, there are instead two short ranges, at the leaf and at the root of the stack.
	 */
	struct stack_range own;
	packed_range others[OTHER_RANGE_LIMIT];
	/* The address of the Go runtime's `m` for the thread, or 0 if the thread is not one of Go's. */
	__u64 go_thread;
	/* With frame-pointer unwinding: how many frame records (a saved frame pointer and a return address) to copy. */
	__u16 frame_record_count;
	__u8 replaced_return_count;
	/* Some pages of the ranges may be unreadable, so they are copied one page at a time. */
	bool expects_gaps;
	/* The top of the stack is unknown, so the copy treats the first unreadable page as the top. */
	bool ends_at_gap;
	bool has_user_stack;
	bool is_32_bit;
	/* `own.end` is a guess, which a struct stack_hint may improve. */
	bool is_top_guessed : 1;
	/* A struct thread_hint may improve `others`. */
	bool uses_thread_hint : 1;
	bool is_off_thread_stack : 1;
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

/* Returns the word at `address` in user memory, or 0 if it cannot be read. */
static __always_inline __u64 read_user_word(const struct user_memory *memory, __u64 address)
{
	__u64 word = 0;
	read_user(memory, &word, sizeof(word), address);
	return word;
}

/* Whether `value` could be an aligned user-space pointer. It is worth checking, since a faulting read takes 1 µs. */
static __always_inline bool may_be_pointer(__u64 value)
{
	return value % 8 == 0 && value - 65536 < USER_ADDRESS_END;
}

static __always_inline bool range_contains(struct stack_range range, __u64 address)
{
	return address - range.start < range.end - range.start;
}

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return task->thread.fsbase;
#else
	return task->thread.uw.tp_value;
#endif
}

/* Returns the top of the main thread's stack if `sp` is on that stack, and otherwise 0. */
static __always_inline __u64 main_stack_top(struct task_struct *task, __u64 sp)
{
	__u64 top = task->mm->start_stack + sizeof(__u64);
	return top - sp <= MAIN_STACK_SPAN_BYTES ? top : 0;
}

/*
 * Returns the probable top of the stack that contains `sp`, or 0 if `sp` seems to be neither on the main stack nor on
 * the thread's own. glibc and musl put a thread's control block just above its stack, with only thread-local data in
 * between, so the thread pointer serves as the top.
 */
static __always_inline __u64 likely_stack_top(struct task_struct *task, __u64 sp)
{
	return main_stack_top(task, sp) ?: thread_pointer(task) - sp <= STACK_COPY_LIMIT ? thread_pointer(task) : 0;
}

/*
 * Adds a range to `plan->others`, extended downwards by the red zone and truncated to STACK_COPY_LIMIT. An empty or
 * inverted range is ignored. If there is no room, the range that was added first is dropped.
 */
static __always_inline void plan_other_range(struct stack_plan *plan, __u64 start, __u64 end)
{
	if (!start || end <= start)
		return;
	for (int i = OTHER_RANGE_LIMIT - 1; i > 0; i--)
		plan->others[i] = plan->others[i - 1];
	__u64 size_bytes = end - start < STACK_COPY_LIMIT ? end - start : STACK_COPY_LIMIT;
	plan->others[0] = pack_range(start - RED_ZONE_BYTES, size_bytes + RED_ZONE_BYTES);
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

/*
 * Returns 1 or 0, for a value below 2^63. It does not branch, because the verifier would check the code that follows
 * once for each outcome.
 */
static __always_inline __u64 is_nonzero(__u64 value)
{
	__u64 negated = -value;
	barrier_var(negated);
	return negated >> 63;
}
