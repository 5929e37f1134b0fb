/*
 * Finds the ranges of stack memory that the unwinder will need. The entry point is plan_stacks().
 *
 * The first range runs from the stack pointer to the top (the highest address) of the current stack. If the thread has
 * switched to that stack from another one, a second range covers the other stack. The kernel does not record the top of
 * every stack, so each kind of stack is recognised in its own way:
 *
 *   alternate signal stack   the bounds that were given to sigaltstack()
 *   goroutine stack          the bounds in the Go runtime's own structures
 *   main thread's stack      mm->start_stack
 *   other threads' stacks    the thread pointer, which points just above the stack
 *   any other stack          a struct stack_hint from the recorder, or else a fixed size
 */
#pragma once

#include "bpf/stack_plan.h"

#ifdef __TARGET_ARCH_x86
#define USER_ADDRESS_END (1ULL << 47)
#define UCONTEXT_SP_OFFSET 160
#else
#define USER_ADDRESS_END (1ULL << 48)
#define UCONTEXT_SP_OFFSET 432
#endif
/* The offset of uc_stack.ss_sp in a ucontext_t. UCONTEXT_SP_OFFSET is that of the interrupted stack pointer. */
#define UCONTEXT_STACK_OFFSET 16

/* The approximate size of a signal frame on a CPU with the largest vector registers. */
#define SIGNAL_FRAME_LIMIT_BYTES (16 * 1024)

/* The kernel places no other mapping within this distance below the top of the main thread's stack. */
#define MAIN_STACK_SPAN_BYTES (128 << 20)

/* Stack hints are not consulted for a copy of up to this size, since the saving would not repay the cache miss. */
#define HINT_THRESHOLD_BYTES (16 * 1024)

/*
 * Offsets of g.m, g.sched.sp and m.curg in the Go runtime, from Go 1.16 on. Go 1.25 moved m.curg. A `g` describes a
 * goroutine, and starts with the bounds of its stack. An `m` describes a thread, and starts with a pointer to `g0`, the
 * `g` that describes the thread's system stack.
 */
#define GO_G_M_OFFSET 48
#define GO_G_SAVED_SP_OFFSET 56
#define GO_M_CURRENT_G_OFFSET 192
#define GO_1_25_M_CURRENT_G_OFFSET 184

/* Defined in stack_plan.bpf.c. */
extern struct stack_hint stack_hints[1 << STACK_HINT_BITS];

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

/* Returns the top that the recorder's hint gives for the stack at `sp`, or 0 if there is no hint or it is stale. */
static __always_inline __u64 hinted_stack_top(const struct user_memory *memory, __u32 pid, __u64 sp)
{
	__u64 key = stack_hint_key(pid, sp);
	const struct stack_hint *hint = &stack_hints[stack_hint_index(key)];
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
	plan->guessed_top = plan->own.end;
}

/*
 * If `g` really points to a Go `g`, returns the address of its `m`. Otherwise returns 0. The test is that the `m`
 * starts with a pointer to its `g0`, which points back to the same `m`.
 */
static __always_inline __u64 go_thread_of(const struct user_memory *memory, __u64 g)
{
	__u64 m = may_be_pointer(g) ? read_user_word(memory, g + GO_G_M_OFFSET) : 0;
	__u64 system_g = may_be_pointer(m) ? read_user_word(memory, m) : 0;
	return may_be_pointer(system_g) && read_user_word(memory, system_g + GO_G_M_OFFSET) == m ? m : 0;
}

/*
 * Reads the thread-local slot or the register in which Go keeps the running `g`. In other programs the value is junk.
 */
static __always_inline __u64 read_possible_g(const struct user_memory *memory)
{
#ifdef __TARGET_ARCH_x86
	__u64 slot = thread_pointer(memory->task) - 8;
	return may_be_pointer(slot) ? read_user_word(memory, slot) : 0;
#else
	return user_registers_of(memory->task)->regs[28];
#endif
}

static __always_inline struct stack_range go_stack_of(const struct user_memory *memory, __u64 g)
{
	struct stack_range stack = { 0 };
	read_user(memory, &stack, sizeof(stack), g);
	return stack;
}

/*
 * Follows up to three frame pointers in search of a frame record on `stack`, and returns the last address reached. This
 * finds the goroutine's frames during a vDSO call, for which Go moves to the system stack without changing `g`.
 */
static __always_inline __u64 find_frame_record_in(const struct user_memory *memory, struct stack_range stack)
{
	__u64 record = frame_pointer(memory->task);
	for (int depth = 0; depth < 3 && !range_contains(stack, record); depth++)
		record = read_user_word(memory, record);
	return record;
}

/*
 * Plans the ranges for a thread of a Go program. A goroutine normally runs on its own stack, and then only that stack
 * is needed. It switches to the thread's system stack to run parts of the runtime, or C code. In that case the
 * goroutine's stack becomes the `origin` range.
 */
static __always_inline void plan_go_stacks(struct stack_plan *plan, const struct user_memory *memory, __u64 g, __u64 m)
{
	__u64 goroutine = read_user_word(memory, m + GO_M_CURRENT_G_OFFSET)
	                          ?: read_user_word(memory, m + GO_1_25_M_CURRENT_G_OFFSET);
	struct stack_range stack = { 0 };
	if (goroutine && read_user_word(memory, goroutine + GO_G_M_OFFSET) == m)
		stack = go_stack_of(memory, goroutine);
	if (range_contains(stack, plan->own.start)) {
		plan->own.end = stack.end;
		return;
	}
	struct stack_range system_stack = go_stack_of(memory, read_user_word(memory, m));
	/* On a thread that C code created, Go only estimates the bounds of the system stack, so copy one page more. */
	if (!plan->own.end && range_contains(system_stack, plan->own.start))
		plan->own.end = system_stack.end + STACK_PAGE_BYTES;

	if (!plan->origin.start && stack.end) {
		if (g != goroutine)
			plan->suspended_sp = read_user_word(memory, goroutine + GO_G_SAVED_SP_OFFSET);
		plan->origin.start = plan->suspended_sp ?: find_frame_record_in(memory, stack);
	}
	if (range_contains(stack, plan->origin.start))
		plan->origin.end = stack.end;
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

/* If the thread is on its alternate signal stack, plans to copy that stack and the one that the signal interrupted. */
static __always_inline void plan_signal_stack(struct stack_plan *plan, const struct user_memory *memory)
{
	struct signal_frame_search search = { .memory = memory, .stack.start = memory->task->sas_ss_sp };
	search.stack.end = search.stack.start + memory->task->sas_ss_size;
	if (!range_contains(search.stack, plan->own.start))
		return;
	bpf_loop(SIGNAL_FRAME_LIMIT_BYTES / 16, try_signal_frame, &search, 0);
	plan->own.end = search.stack.end;
	plan->origin.start = search.interrupted_sp;
}

/* Sets `plan->own` and `plan->origin`, starting from `plan->sp`. The caller limits their sizes. */
static __always_inline void plan_stacks(struct stack_plan *plan, const struct user_memory *memory, __u32 pid)
{
	plan->own.start = plan->sp;
	plan_signal_stack(plan, memory);
	__u64 g = read_possible_g(memory), m = go_thread_of(memory, g);
	if (m)
		plan_go_stacks(plan, memory, g, m);
	if (!plan->own.end)
		plan_ordinary_stack(plan, memory, pid);
	if (plan->origin.start && !plan->origin.end)
		plan->origin.end = likely_stack_top(memory->task, plan->origin.start)
		                           ?: plan->origin.start + UNKNOWN_STACK_COPY_BYTES;
}
