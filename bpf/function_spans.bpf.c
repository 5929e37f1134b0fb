/*
 * The BPF side of --span-func. It makes a span of each call of a function, from probes on the function's entry and on
 * the instructions that leave it. It never changes a return address, so exceptions, backtraces and switched stacks work
 * as they do without probes.
 *
 * Each thread has a stack of its open calls. A call is identified by its stack pointer and its return address. An exit
 * closes the open call that matches in both, and closes as abandoned any calls that are still open inside that one.
 * Calls of Go functions belong to goroutines and not to threads: see go_calls.h. Tags and pairs of functions are in
 * function_arguments.h. The uprobe programs are sleepable, so that they can fault in the page of a tag.
 */
#include "bpf/go_calls.h"

/*
 * JUMP_BUFFER_STACK_OFFSET is where a jmp_buf of glibc or musl has the stack pointer. On x86-64, glibc mangles that
 * with a rotation and a per-thread guard. On arm64 the frame pointer is read instead, since it is not mangled.
 */
#ifdef __TARGET_ARCH_x86
#define JUMP_BUFFER_STACK_OFFSET 48
#define POINTER_GUARD_OFFSET 0x30
#define POINTER_ROTATION_BITS 17
#define BREAKPOINT 0xcc
#define BREAKPOINT_BYTES 1
#else
#define JUMP_BUFFER_STACK_OFFSET 80
#define BREAKPOINT 0xd42000a0
#define BREAKPOINT_BYTES 4
#endif

/* How many of a thread's innermost open calls are checked when it leaves the CPU. */
#define CHECKED_CALL_LIMIT 100

/* How many open calls fit into a thread's own state. Deeper ones go into `deep_calls`. */
#define SHALLOW_CALL_LIMIT 100

/*
 * On a stack whose bounds are unknown, an exception or a longjmp() ends the calls that lie at most this far below where
 * it lands. Stacks are not smaller than this, so those calls cannot be on another one.
 */
#define JUMP_REACH_BYTES (16 * 1024)

/* How many calls were left out for being deeper than CALL_DEPTH_LIMIT. */
__u64 calls_too_deep;

struct open_call {
	__u64 sp;
	/* As in struct span_record. */
	__u64 pair_id;
	/* The low 32 bits of the return address. */
	__u32 return_bits;
	__u16 span;
	/* The function has made a tail call. A probe at the return address will end its span. */
	bool has_made_tail_call;
	/* EDGE_FUNCTION_LEFT has been sent for this call. */
	bool is_reported_as_left;
};

struct call_stack {
	__u64 start_time;
	struct span_counters counters;
	/*
	 * The result of the loops that search for a call. It cannot be in struct probe_hit: Linux 6.1 verifies only the
	 * first iteration of a loop, would see a constant there, and would remove the code that only later iterations
	 * reach.
	 */
	__u64 is_found;
	/* The result of count_inner_call(), which is here for the same reason. */
	__u64 inner_count;
	struct open_call calls[SHALLOW_CALL_LIMIT];
	/* A record with a tag is too large for a BPF stack. */
	struct tagged_call_record tagged;
};

THREAD_STATE_MAP(call_stacks, struct call_stack)

struct deep_call_key {
	__u64 task;
	__u64 index;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct deep_call_key);
	__type(value, struct open_call);
} deep_calls SEC(".maps");

/* The context that the callbacks of bpf_loop() below share, for one hit of a probe. */
struct probe_hit {
	struct task_struct *task;
	struct call_stack *stack;
	struct span_record record;
	/* The call that begins or ends. At a catch or a longjmp(), only `sp` is set: calls at or below it are over. */
	struct open_call call;
	__u64 is_jumped_to;
	__u64 edge;
};

/* The open call that lies `distance` entries below the innermost one, or NULL. */
static __always_inline struct open_call *call_below_top(const struct probe_hit *hit, __u32 distance)
{
	__u64 index = (__u64)hit->stack->counters.depth - 1 - distance;
	if (index >= CALL_DEPTH_LIMIT)
		return 0;
	barrier_var(index);
	if (index >= SHALLOW_CALL_LIMIT)
		return bpf_map_lookup_elem(&deep_calls, &(struct deep_call_key){ (__u64)hit->task, index });
	barrier_var(index);
	return &hit->stack->calls[index];
}

/*
 * Stores `hit->call` just above the innermost open call, and leaves the depth as it is. Returns 0 or a negative errno.
 */
static __always_inline int store_call(const struct probe_hit *hit)
{
	__u64 index = hit->stack->counters.depth;
	if (index >= CALL_DEPTH_LIMIT)
		return -E2BIG;
	barrier_var(index);
	if (index >= SHALLOW_CALL_LIMIT)
		return store_entry(&deep_calls, &(struct deep_call_key){ (__u64)hit->task, index }, &hit->call);
	barrier_var(index);
	hit->stack->calls[index] = hit->call;
	return 0;
}

static __always_inline void close_top(struct probe_hit *hit, const struct open_call *top, __u16 edge)
{
	hit->record.span = top->span;
	hit->record.pair_id = top->pair_id;
	hit->record.edge = edge;
	if (--hit->stack->counters.depth >= SHALLOW_CALL_LIMIT)
		bpf_map_delete_elem(&deep_calls,
		                    &(struct deep_call_key){ (__u64)hit->task, hit->stack->counters.depth });
	send_edge(&hit->stack->counters, &hit->record, sizeof(hit->record));
}

/*
 * Whether a return address is that of an open call. The uprobe trampoline's address matches too, since any tracer's
 * return probe may have replaced the return address after the entry.
 */
static __always_inline bool has_return_address(struct task_struct *task, const struct open_call *open,
                                               __u32 return_bits)
{
	return return_bits == open->return_bits ||
	       return_bits == (__u32)BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

static __always_inline bool is_same_call(const struct probe_hit *hit, const struct open_call *open)
{
	return open->sp == hit->call.sp && has_return_address(hit->task, open, hit->call.return_bits);
}

/*
 * Whether a call that is beginning proves that an open call has ended unseen. It does if it reuses the open call's
 * frame without being a jump from it, if it lies further out on the same stack, or if the open call's return address
 * has been overwritten.
 */
static __always_inline bool is_abandoned(const struct probe_hit *hit, const struct open_call *open)
{
	if (open->sp == hit->call.sp)
		return !(hit->is_jumped_to || open->has_made_tail_call) || !is_same_call(hit, open);
	if (open->sp < hit->call.sp && share_thread_stack(hit->task, open->sp, hit->call.sp))
		return true;
	return CALL_PUSHES_BYTES && !has_return_address(hit->task, open, read_own_word(open->sp));
}

static long close_abandoned(__attribute__((unused)) __u32 turn, struct probe_hit *hit)
{
	struct open_call *top = call_below_top(hit, 0);
	if (!top || !is_abandoned(hit, top))
		return 1;
	close_top(hit, top, EDGE_ABANDONED);
	return 0;
}

static __always_inline bool is_on_signal_stack(struct task_struct *task, __u64 sp)
{
	return sp - task->sas_ss_sp < task->sas_ss_size;
}

/* Whether an exception or a longjmp() that lands at `hit->call.sp` leaves the open call. */
static __always_inline bool is_jumped_over(const struct probe_hit *hit, const struct open_call *open)
{
	if (is_on_signal_stack(hit->task, open->sp) && !is_on_signal_stack(hit->task, hit->call.sp))
		return true;
	return open->sp <= hit->call.sp &&
	       (hit->call.sp - open->sp < JUMP_REACH_BYTES || share_thread_stack(hit->task, open->sp, hit->call.sp));
}

/* Ends the innermost open call if an exception or a longjmp() has left it. */
static long close_jumped_over(__attribute__((unused)) __u32 turn, struct probe_hit *hit)
{
	struct open_call *top = call_below_top(hit, 0);
	if (!top || !is_jumped_over(hit, top))
		return 1;
	close_top(hit, top, EDGE_END);
	return 0;
}

static long find_call(__u32 distance, struct probe_hit *hit)
{
	struct open_call *open = call_below_top(hit, distance);
	hit->stack->is_found = open && is_same_call(hit, open);
	return !open || hit->stack->is_found;
}

/*
 * Closes the open calls down to the one that ends; those inside it are abandoned. Functions that reached each other by
 * tail calls have the same stack pointer and return address, so they end together.
 */
static long close_through_call(__attribute__((unused)) __u32 turn, struct probe_hit *hit)
{
	struct open_call *top = call_below_top(hit, 0);
	if (!top)
		return 1;
	bool is_same = is_same_call(hit, top);
	if (!is_same && hit->stack->is_found)
		return 1;
	hit->stack->is_found = is_same;
	close_top(hit, top, is_same ? hit->edge : EDGE_ABANDONED);
	return 0;
}

static __always_inline void end_call(struct probe_hit *hit, __u64 sp, __u64 return_address, enum span_record_edge edge)
{
	hit->call = (struct open_call){ .sp = sp, .return_bits = return_address };
	hit->edge = edge;
	bpf_loop(CALL_DEPTH_LIMIT, find_call, hit, 0);
	if (!hit->stack->is_found)
		return;
	hit->stack->is_found = false;
	bpf_loop(CALL_DEPTH_LIMIT, close_through_call, hit, 0);
}

static __always_inline void begin_call(struct probe_hit *hit, const struct probed_call *call)
{
	struct call_stack *stack = hit->stack;
	hit->call = (struct open_call){ .sp = call->sp,
		                        .return_bits = return_address_of(call),
		                        .span = call->cookie.subject };
	hit->is_jumped_to = call->cookie.flags & IS_JUMPED_TO;
	bpf_loop(CALL_DEPTH_LIMIT, close_abandoned, hit, 0);
	struct open_call *top = call_below_top(hit, 0);
	/* The function has jumped back to its own entry, as a loop may, so this is no new call. */
	if (top && top->sp == call->sp && top->span == call->cookie.subject && !top->has_made_tail_call)
		return;

	int error = store_call(hit);
	if (error) {
		__sync_fetch_and_add(&calls_too_deep, error == -E2BIG);
		lose_whole_span(error);
		return;
	}
	hit->record.span = call->cookie.subject;
	hit->record.edge = EDGE_BEGIN;
	hit->record.pair_id = 0;
	__u32 depth = stack->counters.depth;
	if (!send_call_begin(call->cookie.site, &stack->counters, &hit->record, &stack->tagged))
		return;
	/* The call is stored again if it has begun a pair, or if a lost edge of a pair has emptied the stack. */
	hit->call.pair_id = hit->record.pair_id;
	if ((hit->call.pair_id || stack->counters.depth != depth) && store_call(hit) != 0)
		return;
	stack->counters.depth++;
}

/*
 * The stack pointer at or below which a longjmp() ends all calls. It is the stack pointer at the entry of any function
 * that the caller of setjmp() calls, or a little more.
 */
static __always_inline __u64 long_jump_limit(struct task_struct *task, const struct probed_call *call)
{
	__u64 sp = read_own_word(call->arguments[0] + JUMP_BUFFER_STACK_OFFSET);
#ifdef __TARGET_ARCH_x86
	if (sp - call->sp >= JUMP_REACH_BYTES && !share_thread_stack(task, sp, call->sp))
		sp = (sp >> POINTER_ROTATION_BITS | sp << (64 - POINTER_ROTATION_BITS)) ^
		     read_own_word(thread_pointer(task) + POINTER_GUARD_OFFSET);
#endif
	return sp - CALL_PUSHES_BYTES;
}

static __always_inline bool is_probed(__u64 address)
{
	__u32 code = 0;
	bpf_probe_read_user(&code, BREAKPOINT_BYTES, (void *)address);
	return code == BREAKPOINT;
}

static __always_inline void handle_probe(struct user_registers *registers)
{
	struct probe_hit hit = { .task = bpf_get_current_task_btf() };
	if (!is_recorded(hit.task))
		return;
	struct probed_call call = read_call(registers);
	__u16 flags = call.cookie.flags;
	/*
	 * If no state can be created at an entry, both events of that call are lost. In Go and at the end of a pair,
	 * each probe makes an independent event, so only that one is lost.
	 */
	__u64 event_count = (flags & (AT_ENTRY | IN_GO)) == AT_ENTRY ? 2 : 1;
	hit.stack = flags & (AT_ENTRY | IN_GO) || call.cookie.site
	                    ? obtain_thread_state(&call_stacks, hit.task, BPF_LOSS_SPAN_EVENTS, event_count)
	                    : find_thread_state(&call_stacks, hit.task);
	if (!hit.stack)
		return;
	fill_header(&hit.record.header, RECORD_FUNCTION_SPAN, hit.task, bpf_ktime_get_ns());
	if (flags & IN_GO)
		hit.record.goroutine = read_goroutine_id(call.goroutine);
	/* The calls of a function that only ends a pair are not followed. */
	if (call.cookie.site && !(flags & AT_ENTRY)) {
		hit.stack->tagged.span = hit.record;
		handle_pairs(call.cookie.site, &hit.stack->counters, &hit.stack->tagged);
	}
	if (flags & IN_GO) {
		handle_go_probe(hit.task, &hit.stack->counters, &hit.record, &call, &hit.stack->tagged);
		return;
	}

	if (flags & (AT_CATCH | AT_LONG_JUMP)) {
		hit.call.sp = flags & AT_CATCH ? call.sp : long_jump_limit(hit.task, &call);
		bpf_loop(CALL_DEPTH_LIMIT, close_jumped_over, &hit, 0);
	}
	if (flags & AT_RETURN_SITE)
		end_call(&hit, call.sp - CALL_PUSHES_BYTES, call.pc, EDGE_END);
	if (flags & AT_ENTRY)
		begin_call(&hit, &call);
	if (!(flags & (AT_RETURN | AT_TAIL_CALL)))
		return;
	__u64 return_address = return_address_of(&call);
	struct open_call *top = call_below_top(&hit, 0);
	/* If a probe waits at the return address of a tail call, the span stays open until that probe is hit. */
	if (!(flags & AT_RETURN) && top && top->sp == call.sp && is_probed(return_address))
		top->has_made_tail_call = true;
	else
		end_call(&hit, call.sp, return_address, flags & AT_RETURN ? EDGE_END : EDGE_TAIL_CALL);
}

UPROBE_PROGRAMS("?uprobe.s", watch_function, handle_probe)

/* Whether the call's frame is gone: the stack pointer is further out, or the return address has been overwritten. */
static __always_inline bool has_left_call(struct task_struct *task, const struct open_call *open)
{
	__u64 sp = user_registers_of(task)->sp, return_address = CALL_PUSHES_BYTES ? read_own_word(open->sp) : 0;
	if (return_address && !has_return_address(task, open, return_address))
		return true;
	return sp > open->sp && share_thread_stack(task, sp, open->sp);
}

static long count_inner_call(__u32 distance, struct probe_hit *hit)
{
	struct open_call *open = call_below_top(hit, distance);
	hit->stack->inner_count += open && open->span == hit->record.span;
	return 0;
}

/* Reports the open call that lies `distance` entries below the innermost one, if it has been left. */
static long check_call(__u32 distance, struct probe_hit *hit)
{
	struct open_call *open = call_below_top(hit, distance);
	if (!open || open->is_reported_as_left)
		return !open;
	if (!has_left_call(hit->task, open))
		return 1;
	hit->record.span = open->span;
	hit->stack->inner_count = 0;
	bpf_loop(distance, count_inner_call, hit, 0);
	open->is_reported_as_left =
		report_function_left(hit->task, RECORD_FUNCTION_SPAN, open->span, hit->stack->inner_count);
	return 0;
}

/*
 * Finds the calls that a jump without a probe has left, so that they do not pass for calls that hang. They stay open,
 * because the thread may be on its way to a probe that ends them, as in the destructors that run before a catch.
 */
SEC("?tp_btf/sched_switch")
int check_function_spans(__attribute__((unused)) void *context)
{
	struct probe_hit hit = { .task = bpf_get_current_task_btf() };
	hit.stack = find_thread_state(&call_stacks, hit.task);
	if (hit.stack && hit.stack->counters.depth && has_user_stack(hit.task) && is_recorded(hit.task))
		bpf_loop(CHECKED_CALL_LIMIT, check_call, &hit, 0);
	return 0;
}
