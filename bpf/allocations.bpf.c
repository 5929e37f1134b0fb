/*
 * The BPF side of --alloc. It samples allocations, and reports when a sampled block is freed.
 *
 * A block of `size` bytes is sampled with probability size / interval, or always if it is larger than the interval. A
 * sample stands for `size` or `interval` bytes, whichever is more. So each allocated byte counts once on average,
 * whatever the sizes of the blocks and their order.
 *
 * Allocator functions call each other, and each request must count only once. There are two cases. If a function's
 * return instructions are probed, the program knows when that function is running, and ignores the calls inside it. If
 * a function has a return probe, the program may not hear of its return unless the call was sampled. In that case only
 * the innermost call counts, and the outer ones are forgotten.
 */
#include "bpf/calls.h"
#include "bpf/snapshot.h"
#include "bpf/thread_state.h"

/* If an allocator function has not returned after this long, it is assumed to have thrown an exception. */
#define NESTING_LIMIT_NS 1000000

/*
 * What the program of a uprobe session returns at a function's entry, to tell the kernel that this call needs no return
 * probe.
 */
#define SKIP_RETURN 1

const volatile __u32 allocation_interval_bytes = 1;

/* The call of an allocator function that a thread is in. */
struct allocator_call {
	/* The stack pointer at the function's entry, or 0 if the thread is in no such call. */
	__u64 sp;
	__u64 time_ns;
	/* The requested size, or 0 if the call is not sampled. */
	__u64 size_bytes;
	__u64 first_argument;
	__u16 signature;
	/* The allocator calls that are made inside this one are ignored. */
	bool covers_inner_calls;
};

/*
 * A sampled block that is being reallocated. It is taken out of `live_blocks` meanwhile, because another thread may be
 * given its address before realloc() returns.
 */
struct pending_realloc {
	/* The block's old address, or 0 if no block is being reallocated. */
	__u64 address;
	__u64 sp;
	__u64 time_ns;
	/* The new size is 0, so a result of NULL means that the block was freed, and not that the call failed. */
	bool has_size_zero;
};

struct allocating_thread {
	__u64 start_time;
	struct allocator_call request;
	struct pending_realloc pending;
};

THREAD_STATE_MAP(allocating_threads, struct allocating_thread)

/* The set of sampled blocks that have not been freed. The values are not used. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, __u8);
} live_blocks SEC(".maps");

static __always_inline bool remember_block(struct task_struct *task, __u64 address)
{
	struct block_key key = { process_id(task), address };
	__u8 nothing = 0;
	int error = store_entry(&live_blocks, &key, &nothing);
	if (error)
		count_failure(BPF_LOSS_ALLOCATIONS, error, 1);
	return !error;
}

/* Removes a block from `live_blocks`, and returns whether it was there. Most are not, and the look-up takes no lock. */
static __always_inline bool forget_block(struct task_struct *task, __u64 address)
{
	struct block_key key = { process_id(task), address };
	if (!address || !bpf_map_lookup_elem(&live_blocks, &key))
		return false;
	int error = bpf_map_delete_elem(&live_blocks, &key);
	if (error && error != -ENOENT)
		count_failure(BPF_LOSS_ALLOCATIONS, error, 1);
	return !error;
}

static __always_inline void report_release(struct task_struct *task, __u64 address, __u64 time_ns)
{
	struct release_record record = { .address = address };
	fill_header(&record.header, RECORD_RELEASE, task, time_ns);
	if (!emit_record(&record, sizeof(record)))
		count_loss(BPF_LOSS_ALLOCATIONS, BPF_CAUSE_FULL_RING, 1);
}

/* Reports the old block as freed, or puts it back into `live_blocks` if the reallocation did not release it. */
static __always_inline void finish_realloc(struct task_struct *task, struct pending_realloc *pending, bool was_released)
{
	if (pending->address && was_released)
		report_release(task, pending->address, pending->time_ns);
	else if (pending->address)
		remember_block(task, pending->address);
	pending->address = 0;
}

/* If a product overflows, the call fails and allocates nothing, so overflow needs no check here. */
static __always_inline __u64 requested_bytes(const struct probed_call *call)
{
	switch (call->cookie.subject) {
	case SIGNATURE_SIZE:
		return call->arguments[0];
	case SIGNATURE_COUNT_SIZE:
		return call->arguments[0] * call->arguments[1];
	case SIGNATURE_OUT_ALIGNMENT_SIZE:
		return call->arguments[2];
	case SIGNATURE_BLOCK_COUNT_SIZE:
		return call->arguments[1] * call->arguments[2];
	default:
		return call->arguments[1];
	}
}

/* Handles the entry of an allocator function. Returns whether the program needs to see this call return. */
static __always_inline bool enter(struct task_struct *task, const struct probed_call *call)
{
	__u16 signature = call->cookie.subject;
	if (signature == SIGNATURE_FREE) {
		if (forget_block(task, call->arguments[0]))
			report_release(task, call->arguments[0], bpf_ktime_get_ns());
		return false;
	}
	struct allocating_thread *thread = obtain_thread_state(&allocating_threads, task, BPF_LOSS_ALLOCATIONS, 1);
	if (!thread)
		return false;
	struct allocator_call *request = &thread->request;
	if (call->sp < request->sp && request->covers_inner_calls &&
	    bpf_ktime_get_ns() - request->time_ns < NESTING_LIMIT_NS)
		return false;
	request->sp = 0;

	__u64 size_bytes = requested_bytes(call);
	bool reallocates = signature == SIGNATURE_BLOCK_SIZE || signature == SIGNATURE_BLOCK_COUNT_SIZE;
	if (reallocates || call->sp >= thread->pending.sp)
		finish_realloc(task, &thread->pending, false);
	bool reallocates_sampled_block = reallocates && forget_block(task, call->arguments[0]);
	if (reallocates_sampled_block)
		thread->pending =
			(struct pending_realloc){ call->arguments[0], call->sp, bpf_ktime_get_ns(), !size_bytes };

	bool is_sampled = (__u64)bpf_get_prandom_u32() * allocation_interval_bytes >> 32 < size_bytes;
	bool has_return_probe = call->cookie.flags & HAS_RETURN_PROBE;
	if (has_return_probe && !is_sampled)
		return reallocates_sampled_block;
	*request = (struct allocator_call){ .sp = call->sp,
		                            .time_ns = bpf_ktime_get_ns(),
		                            .size_bytes = is_sampled ? size_bytes : 0,
		                            .first_argument = call->arguments[0],
		                            .signature = signature,
		                            .covers_inner_calls = !has_return_probe };
	return true;
}

/*
 * The address of the block that a call has allocated, or 0. At a tail call, the result is not known yet. But calloc()
 * often ends by jumping to memset(), whose first argument is the block. Any other tail call is assumed to lead to an
 * allocator function that has probes of its own.
 */
static __always_inline __u64 resulting_block(const struct allocator_call *request, const struct probed_call *call)
{
	if (call->cookie.flags & AT_TAIL_CALL)
		return request->signature == SIGNATURE_COUNT_SIZE && !(__u32)call->arguments[1] &&
		                       call->arguments[0] != request->first_argument
		               ? call->arguments[0]
		               : 0;
	if (request->signature == SIGNATURE_OUT_ALIGNMENT_SIZE)
		return (__u32)call->result ? 0 : read_own_word(request->first_argument);
	return call->result;
}

/* Handles the end of an allocator function. `has_returned` is true at a return probe, which fires after the return. */
static __always_inline void leave(void *context, struct task_struct *task, const struct probed_call *call,
                                  bool has_returned)
{
	struct allocating_thread *thread = find_thread_state(&allocating_threads, task);
	if (!thread)
		return;
	__u64 sp = call->sp - (has_returned ? CALL_PUSHES_BYTES : 0);
	if (thread->pending.sp == sp)
		finish_realloc(task, &thread->pending,
		               !(call->cookie.flags & AT_TAIL_CALL) && (call->result || thread->pending.has_size_zero));
	struct allocator_call *request = &thread->request;
	if (request->sp != sp)
		return;
	request->sp = 0;
	__u64 address = resulting_block(request, call);
	if (!address || !request->size_bytes || !remember_block(task, address))
		return;

	struct stack_record record = { 0 };
	record.words[ALLOCATION_ADDRESS] = address;
	record.words[ALLOCATION_SIZE] = request->size_bytes;
	record.words[ALLOCATION_RETURN_ADDRESS] = has_returned ? 0 : return_address_of(call);
	fill_header(&record.header, RECORD_ALLOCATION, task, bpf_ktime_get_ns());
	int error = send_stack(context, &record, task, 0);
	if (error) {
		forget_block(task, address);
		count_failure(BPF_LOSS_ALLOCATIONS, error, 1);
	}
}

static __always_inline void handle_probe(struct user_registers *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_recorded(task))
		return;
	struct probed_call call = read_call(registers);
	bool has_returned = call.cookie.flags & IS_RETURN_PROBE;
	if (call.cookie.flags & AT_ENTRY && !has_returned)
		enter(task, &call);
	if (call.cookie.flags & (AT_RETURN | AT_TAIL_CALL | IS_RETURN_PROBE))
		leave(registers, task, &call, has_returned);
}

UPROBE_PROGRAMS("?uprobe", watch_allocator, handle_probe)

/* The kernel runs this program at a function's entry, and again after its return unless the result was SKIP_RETURN. */
UPROBE_PROGRAM("?uprobe", watch_allocator_session)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_recorded(task))
		return SKIP_RETURN;
	struct probed_call call = read_call(registers);
	/* After the return, the thread is no longer at the probed address. */
	if (bpf_get_func_ip(registers) != call.pc)
		leave(registers, task, &call, true);
	else if (enter(task, &call))
		return 0;
	return SKIP_RETURN;
}
