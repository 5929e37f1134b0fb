/*
 * Finds the ranges of stack memory that the unwinder will need. The entry point is plan_stacks().
 *
 * The first range runs from the stack pointer to the top (the highest address) of the current stack. If the thread has
 * switched to that stack from others, further ranges cover those. The kernel does not record the top of
 * every stack, so each kind of stack is recognised in its own way:
 *
 *   alternate signal stack   the bounds that were given to sigaltstack()
 *   goroutine stack          the bounds in the Go runtime's own structures (go_threads.h)
 *   main thread's stack      mm->start_stack
 *   other threads' stacks    the thread pointer, which points just above the stack
 *   any other stack          a struct stack_hint from the recorder, or else a fixed size
 *
 * Only signals and Go leave a record of a switch that can be read without unwinding. For any other switch, the recorder
 * learns by unwinding which further memory is needed, and publishes that as a struct thread_hint.
 */
#pragma once

#include "bpf/go_threads.h"

#ifdef __TARGET_ARCH_x86
#define UCONTEXT_SP_OFFSET 160
#else
#define UCONTEXT_SP_OFFSET 432
#endif
/* The offset of uc_stack.ss_sp in a ucontext_t. UCONTEXT_SP_OFFSET is that of the interrupted stack pointer. */
#define UCONTEXT_STACK_OFFSET 16

/* The approximate size of a signal frame on a CPU with the largest vector registers. */
#define SIGNAL_FRAME_LIMIT_BYTES (16 * 1024)

/* Stack hints are not consulted for a copy of up to this size, since the saving would not repay the cache miss. */
#define HINT_THRESHOLD_BYTES (16 * 1024)

/*
 * How much of the thread's stack is copied while the thread runs on an unknown stack, until the recorder has found out
 * whether the unwinder needs any of it.
 */
#define SUSPENDED_STACK_COPY_BYTES (32 * 1024)

/* Returns the top that the recorder's hint gives for the stack at `sp`, or 0 if there is no hint or it is stale. */
static __always_inline __u64 hinted_stack_top(const struct user_memory *memory, __u32 pid, __u64 sp)
{
	__u64 key = stack_hint_key(pid, sp);
	const struct stack_hint *hint = &stack_hints.pages[stack_hint_index(key)];
	__u64 top = hint->top, mark_address = hint->mark_address;
	if (hint->key != key || top <= sp)
		return 0;
	return !mark_address || read_user_word(memory, mark_address) == hint->mark ? top : 0;
}

/* Sets the end of `plan->own` for a stack whose bounds come neither from sigaltstack() nor from Go. */
static __always_inline void plan_ordinary_stack(struct stack_plan *plan, const struct user_memory *memory, __u32 pid)
{
	__u64 sp = plan->own.start;
	plan->own.end = likely_stack_top(memory->task, sp);
	if (main_stack_top(memory->task, sp) || plan->own.end - sp <= HINT_THRESHOLD_BYTES)
		return;
	plan->own.end = hinted_stack_top(memory, pid, sp) ?: plan->own.end;
	if (!plan->own.end) {
		plan->own.end = sp + UNKNOWN_STACK_COPY_BYTES;
		plan->expects_gaps = plan->ends_at_gap = true;
	}
	plan->is_top_guessed = true;
}

static __always_inline bool is_main_thread(struct task_struct *task)
{
	return task->pid == task->tgid;
}

/* The top of the stack that the thread was created with. */
static __always_inline __u64 thread_stack_top(struct task_struct *task)
{
	return is_main_thread(task) ? task->mm->start_stack + sizeof(__u64) : thread_pointer(task);
}

/* Whether `sp` seems to be on the stack that the thread was created with. */
static __always_inline bool is_on_thread_stack(struct task_struct *task, __u64 sp)
{
	return is_main_thread(task) ? main_stack_top(task, sp) : thread_pointer(task) - sp <= STACK_COPY_LIMIT;
}

/* Adds one range of a thread hint to the plan, without any part that lies beyond the thread's stack or in `own`. */
static __always_inline void plan_hinted_range(struct stack_plan *plan, const struct user_memory *memory,
                                              packed_range range)
{
	__u64 start = packed_start(range);
	if (range & RANGE_IS_INDIRECT)
		start = read_user_word(memory, start);
	if (!may_be_pointer(start))
		return;
	__u64 end = start + packed_size_bytes(range);
	__u64 top = thread_stack_top(memory->task);
	if (start < top && top < end)
		end = top;
	/* The unwinder takes two ranges for one stack if they touch, so a gap is left below `own` and its red zone. */
	__u64 below_own = plan->own.start - RED_ZONE_BYTES - 32;
	if (start < plan->own.start && end > below_own)
		end = below_own;
	else if (range_contains(plan->own, start) && !plan->ends_at_gap)
		start = plan->own.end;
	plan_other_range(plan, start, end);
}

struct hinted_ranges {
	struct stack_plan *plan;
	const struct user_memory *memory;
	const struct thread_hint *hint;
};

/* A bpf_loop() callback that adds one range of a thread hint. Returns 1 after the last one. */
static __attribute__((unused)) long add_hinted_range(__u32 index, struct hinted_ranges *ranges)
{
	__u64 position = index;
	barrier_var(position);
	if (position >= OTHER_RANGE_LIMIT)
		return 1;
	barrier_var(position);
	packed_range range = ranges->hint->ranges[position];
	plan_hinted_range(ranges->plan, ranges->memory, range);
	return !range;
}

/* Plans the ranges that hold the callers of the outermost function on the stack at `sp`, if it has any. */
static __always_inline void plan_calling_stacks(struct stack_plan *plan, const struct user_memory *memory, __u64 sp)
{
	struct task_struct *task = memory->task;
	bool is_off_thread_stack = !is_on_thread_stack(task, sp);
	plan->is_off_thread_stack = is_off_thread_stack;
	__u32 key = thread_hint_key(task->pid, task->self_exec_id, is_off_thread_stack);
	const struct thread_hint *hint = &stack_hints.threads[thread_hint_index(key)];
	if (hint->key == key) {
		bpf_loop(OTHER_RANGE_LIMIT, add_hinted_range, &(struct hinted_ranges){ plan, memory, hint }, 0);
	} else if (is_off_thread_stack) {
		__u64 top = thread_stack_top(task);
		plan_other_range(plan, top - SUSPENDED_STACK_COPY_BYTES, top);
	}
}

struct signal_frame_search {
	const struct user_memory *memory;
	struct stack_range stack;
	__u64 interrupted_sp;
};

/*
 * A bpf_loop() callback that tests one position for the outermost signal frame, going down from the top of the
 * alternate signal stack. The frame is recognised by its ucontext, whose uc_stack holds the start of that stack.
 * Returns 1 once the frame is found, or the bottom of the stack is reached.
 */
static __attribute__((unused)) long try_signal_frame(__u32 index, struct signal_frame_search *search)
{
	__u64 ucontext = (search->stack.end - UCONTEXT_SP_OFFSET - 16 * (__u64)(index + 1)) & ~15ULL;
	if (read_user_word(search->memory, ucontext + UCONTEXT_STACK_OFFSET) != search->stack.start)
		return ucontext <= search->stack.start;
	search->interrupted_sp = read_user_word(search->memory, ucontext + UCONTEXT_SP_OFFSET);
	return 1;
}

/*
 * If the thread is on its alternate signal stack, plans to copy that stack, and returns the stack pointer that the
 * signal interrupted. Otherwise returns 0.
 */
static __always_inline __u64 plan_signal_stack(struct stack_plan *plan, const struct user_memory *memory)
{
	struct signal_frame_search search = { .memory = memory, .stack.start = memory->task->sas_ss_sp };
	search.stack.end = search.stack.start + memory->task->sas_ss_size;
	if (!range_contains(search.stack, plan->own.start))
		return 0;
	bpf_loop(SIGNAL_FRAME_LIMIT_BYTES / 16, try_signal_frame, &search, 0);
	plan->own.end = search.stack.end;
	return search.interrupted_sp;
}

/* Sets `plan->own` and `plan->others`, starting from `plan->sp`. The caller limits the size of `plan->own`. */
static __always_inline void plan_stacks(struct stack_plan *plan, const struct user_memory *memory, __u32 pid)
{
	plan->own.start = plan->sp;
	__u64 interrupted_sp = plan_signal_stack(plan, memory), sp = interrupted_sp ?: plan->sp;
	__u64 g = find_running_g(memory), top = g ? plan_go_stacks(plan, memory, g, sp) : 0;
	if (!plan->own.end)
		plan->own.end = top;
	if (!plan->own.end)
		plan_ordinary_stack(plan, memory, pid);
	if (!g)
		plan_calling_stacks(plan, memory, sp);
	plan->uses_thread_hint = !g && !interrupted_sp;
	if (interrupted_sp)
		plan_other_range(plan, sp, top ?: likely_stack_top(memory->task, sp) ?: sp + UNKNOWN_STACK_COPY_BYTES);
}
