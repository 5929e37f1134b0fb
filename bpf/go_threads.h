/*
 * Reads the Go runtime's structures, to find the stacks of a thread in a Go program.
 *
 * A `g` describes a goroutine, and starts like struct goroutine. An `m` describes a thread. It starts with a pointer to
 * `g0`, a `g` that describes the thread's system stack, on which parts of the runtime and all C code run.
 *
 * A thread-local variable points to the running `g`. Its offset depends on the other thread-local variables of the
 * process, and in a shared library on the dynamic linker. So it is searched for, and kept in a struct go_hint.
 */
#pragma once

#include "bpf/stack_plan.h"

/* The offsets of m.curg (the goroutine that the thread is running) from Go 1.16 on, and from Go 1.25 on. */
#define GO_M_CURRENT_G_OFFSET 192
#define GO_1_25_M_CURRENT_G_OFFSET 184
/* The same for m.gsignal, a `g` that describes the thread's alternate signal stack. */
#define GO_M_SIGNAL_G_OFFSET 80
#define GO_1_25_M_SIGNAL_G_OFFSET 72

/* Go gives each of its threads an alternate signal stack of this size, unless C code has given it one already. */
#define GO_SIGNAL_STACK_BYTES (32 * 1024)

/*
 * A search reads at most this much thread-local data. It also gives up after this many unreadable pages and pointers to
 * other things, since each of those may cost a page fault.
 */
#define GO_SEARCH_BYTES (64 * 1024)
#define GO_SEARCH_MISS_LIMIT 300

/* How often a process is searched merely for the size of a signal stack, and how often it is searched in all. */
#define GO_UNREQUESTED_SEARCH_LIMIT 2
#define GO_SEARCH_LIMIT 64

/* On a thread that C code created, Go only estimates where its frames on the system stack end. */
#define GO_SYSTEM_STACK_MARGIN_BYTES 1024

/* The frames that lead to a callback from C take at least this much of the system stack. */
#define GO_CALLBACK_LEAST_BYTES 160

/* Thread-local data lies below the thread pointer on x86-64, and above it on arm64. */
#ifdef __TARGET_ARCH_x86
#define THREAD_LOCAL_DIRECTION (-1)
#else
#define THREAD_LOCAL_DIRECTION 1
#endif

#define READ_GOROUTINE_MEMBER(memory, g, member)                                                                       \
	read_user_word(memory, (g) + __builtin_offsetof(struct goroutine, member))

/*
 * If `g` really points to a Go `g`, returns the address of its `m`. Otherwise returns 0. The test is that the `m`
 * starts with a pointer to its `g0`, which points back to the same `m`.
 */
static __always_inline __u64 go_thread_of(const struct user_memory *memory, __u64 g)
{
	__u64 m = may_be_pointer(g) ? READ_GOROUTINE_MEMBER(memory, g, m) : 0;
	__u64 system_g = may_be_pointer(m) ? read_user_word(memory, m) : 0;
	return may_be_pointer(system_g) && READ_GOROUTINE_MEMBER(memory, system_g, m) == m ? m : 0;
}

/*
 * Returns the goroutine that a thread is running, or 0. Where one layout of `m` has the goroutine, the other has a
 * pointer that is nearly always null or leads to no `g`.
 */
static __always_inline __u64 current_goroutine(const struct user_memory *memory, __u64 m)
{
	__u64 g = read_user_word(memory, m + GO_M_CURRENT_G_OFFSET)
	                  ?: read_user_word(memory, m + GO_1_25_M_CURRENT_G_OFFSET);
	return g && READ_GOROUTINE_MEMBER(memory, g, m) == m ? g : 0;
}

/* Returns the id of a goroutine of the current process, or 0 if `g` is none. */
static __always_inline __u64 read_goroutine_id(__u64 g)
{
	struct goroutine_id_words found = { 0 };
	if (g)
		bpf_probe_read_user(&found, sizeof(found), (void *)g + GOROUTINE_ID_WORDS_OFFSET);
	return goroutine_id_in(&found);
}

static __always_inline struct stack_range go_stack_of(const struct user_memory *memory, __u64 g)
{
	struct stack_range stack = { 0 };
	read_user(memory, &stack, sizeof(stack), g);
	return stack;
}

/* Whether `address` holds a pointer to a `g` whose stack is the task's alternate signal stack. */
static __always_inline bool leads_to_signal_stack(const struct user_memory *memory, __u64 address)
{
	__u64 g = read_user_word(memory, address);
	return may_be_pointer(g) && READ_GOROUTINE_MEMBER(memory, g, stack_start) == memory->task->sas_ss_sp;
}

struct g_search {
	const struct user_memory *memory;
	/* The distance from the thread pointer of the word that was tested last. */
	__u32 distance_bytes;
	__u32 miss_count;
	/* The result, or 0. */
	__s32 offset;
};

/* A bpf_loop() callback that tests whether the next word of thread-local data points to a `g` of this thread. */
static __attribute__((unused)) long try_thread_local(__attribute__((unused)) __u32 index, struct g_search *search)
{
	const struct user_memory *memory = search->memory;
	search->distance_bytes += sizeof(__u64);
	__s32 offset = THREAD_LOCAL_DIRECTION * (__s32)search->distance_bytes;
	__u64 address = thread_pointer(memory->task) + offset, g;
	if (!read_user(memory, &g, sizeof(g), address)) {
		/* A page of a large thread-local array may never have been touched. Skip the rest of it. */
		search->distance_bytes += (THREAD_LOCAL_DIRECTION < 0 ? address : ~address) & (STACK_PAGE_BYTES - 8);
		return ++search->miss_count >= GO_SEARCH_MISS_LIMIT;
	}
	if (!may_be_pointer(g))
		return 0;
	__u64 m = go_thread_of(memory, g);
	if (!m || !(leads_to_signal_stack(memory, m + GO_M_SIGNAL_G_OFFSET) ||
	            leads_to_signal_stack(memory, m + GO_1_25_M_SIGNAL_G_OFFSET)))
		return ++search->miss_count >= GO_SEARCH_MISS_LIMIT;
	search->offset = offset;
	return 1;
}

/* Returns the offset from the thread pointer of the variable that points to the running `g`, or 0. */
static __always_inline __s32 find_g_offset(const struct user_memory *memory)
{
	struct task_struct *task = memory->task;
	struct go_hint *hint = &stack_hints.go[(__u32)task->tgid % GO_HINT_COUNT];
	bool is_likely_go = task->sas_ss_size == GO_SIGNAL_STACK_BYTES;
	__u32 generation = task->mm->start_stack ^ task->self_exec_id;
	bool is_own_entry = hint->process == (__u32)task->tgid;
	if (!is_own_entry || hint->generation != generation) {
		bool is_requested = is_own_entry && hint->is_search_requested;
		if (!is_likely_go && !is_requested)
			return 0;
		*hint = (struct go_hint){ task->tgid, generation, .is_search_requested = is_requested };
	}
	bool is_search_due = hint->is_search_requested ? hint->search_count < GO_SEARCH_LIMIT
	                                               : is_likely_go && !hint->offset &&
	                                                         hint->search_count < GO_UNREQUESTED_SEARCH_LIMIT;
	if (!is_search_due)
		return hint->offset;

	hint->is_search_requested = false;
	hint->search_count++;
	struct g_search search = { memory, unknown_zero, unknown_zero, unknown_zero };
	bpf_loop(GO_SEARCH_BYTES / sizeof(__u64), try_thread_local, &search, 0);
	if (search.offset)
		hint->offset = search.offset;
	return search.offset;
}

/* The register that points to the running `g` in Go code. C code may use it for anything. */
static __always_inline __u64 g_register(struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	return user_registers_of(task)->r14;
#else
	return user_registers_of(task)->regs[28];
#endif
}

/*
 * Returns the running `g`, or 0 if the thread is not one of Go's. Every thread that runs Go code has an alternate
 * signal stack, so most other programs pay nothing for this.
 */
static __always_inline __u64 find_running_g(const struct user_memory *memory)
{
	struct task_struct *task = memory->task;
	if (!task->sas_ss_size)
		return 0;
	/* Without cgo, Go on arm64 has no thread pointer, and uses only the register. */
	__s32 offset = thread_pointer(task) ? find_g_offset(memory) : 0;
	__u64 g = offset                                       ? read_user_word(memory, thread_pointer(task) + offset)
	          : task->sas_ss_size == GO_SIGNAL_STACK_BYTES ? g_register(task)
	                                                       : 0;
	return go_thread_of(memory, g) ? g : 0;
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
 * Whether C code seems to have called back into Go, given the system stack's saved stack pointer. It then points at a
 * frame that holds its previous value.
 */
static __always_inline bool is_in_callback(const struct user_memory *memory, __u64 m, __u64 system_g, __u64 system_sp)
{
	/* In a program without C code, the thread pointer is null or points into the `m`. */
	__u64 pointer = thread_pointer(memory->task);
	if (!pointer || pointer - m < GO_M_CURRENT_G_OFFSET)
		return false;
	if (READ_GOROUTINE_MEMBER(memory, system_g, stack_end) - system_sp < GO_CALLBACK_LEAST_BYTES)
		return false;
	__u64 previous_sp = read_user_word(memory, system_sp + GO_PREVIOUS_SYSTEM_SP_OFFSET);
	return previous_sp - system_sp + STACK_COPY_LIMIT < 2 * STACK_COPY_LIMIT;
}

/* Returns the top of the system stack if `sp` is on it, and otherwise 0. */
static __always_inline __u64 system_stack_top(const struct user_memory *memory, __u64 system_g, __u64 sp)
{
	struct stack_range stack = go_stack_of(memory, system_g);
	return range_contains(stack, sp) ? stack.end + GO_SYSTEM_STACK_MARGIN_BYTES : 0;
}

/*
 * Plans the ranges for a thread of a Go program, apart from the stack that contains `sp`. Returns the top of that
 * stack, or 0 if Go does not know it.
 */
static __always_inline __u64 plan_go_stacks(struct stack_plan *plan, const struct user_memory *memory, __u64 g,
                                            __u64 sp)
{
	__u64 m = READ_GOROUTINE_MEMBER(memory, g, m), system_g = read_user_word(memory, m);
	plan->go_thread = m;
	__u64 goroutine = current_goroutine(memory, m);
	struct stack_range stack = goroutine ? go_stack_of(memory, goroutine) : (struct stack_range){ 0 };
	/* A callback may come from a thread of C's, whose frames lie above the part of the stack that Go knows. */
	__u64 system_sp = READ_GOROUTINE_MEMBER(memory, system_g, saved_sp), callback_top = 0;
	if (is_in_callback(memory, m, system_g, system_sp))
		callback_top = likely_stack_top(memory->task, system_sp) ?: system_sp + UNKNOWN_STACK_COPY_BYTES;
	if (range_contains(stack, sp)) {
		plan_other_range(plan, system_sp, callback_top);
		return stack.end;
	}
	if (goroutine) {
		__u64 start = g == goroutine ? find_frame_record_in(memory, stack)
		                             : READ_GOROUTINE_MEMBER(memory, goroutine, saved_sp);
		if (range_contains(stack, start))
			plan_other_range(plan, start, stack.end);
	}
	return callback_top - sp < STACK_COPY_LIMIT ? callback_top : system_stack_top(memory, system_g, sp);
}

/* Fills in a SECTION_GO_THREAD for the thread whose `m` is given. */
static __always_inline void read_go_thread(const struct user_memory *memory, __u64 m, struct go_thread *out)
{
	__u64 goroutine = current_goroutine(memory, m);
	*out = (struct go_thread){ .system_sp = READ_GOROUTINE_MEMBER(memory, read_user_word(memory, m), saved_sp) };
	out->has_1_25_layout = read_user_word(memory, m + GO_1_25_M_CURRENT_G_OFFSET) == goroutine;
	if (!goroutine)
		return;
	read_user(memory, &out->goroutine, sizeof(out->goroutine), goroutine);
	read_user(memory, &out->id, sizeof(out->id), goroutine + GOROUTINE_ID_WORDS_OFFSET);
}
