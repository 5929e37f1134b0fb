/*
 * The BPF side of --alloc. It samples allocations, and reports when a sampled block is freed.
 *
 * A block of `size` bytes is sampled with probability size / interval, or always if it is larger than the interval. A
 * sample stands for `size` or `interval` bytes, whichever is more. So each allocated byte counts once on average,
 * whatever the sizes of the blocks and their order.
 *
 * Allocator functions use each other, and each request must count only once:
 *
 * - After a tail call, the function that was jumped to takes the request over, since its result is the request's.
 * - A call inside a function is ignored, since the outer function may change the size and the address. For that, the
 *   program must see the outer function end. It saves the cost of a return probe only for a call that is not sampled,
 *   and only if the function calls no other allocator function.
 */
#include "bpf/allocation_blocks.h"
#include "bpf/calls.h"
#include "bpf/snapshot.h"
#include "bpf/thread_state.h"

/* If an allocator function has not returned after this long, it is assumed to have been left by longjmp(). */
#define NESTING_LIMIT_NS 1000000000

/*
 * What the program of a uprobe session returns at a function's entry, to tell the kernel that this call needs no return
 * probe.
 */
#define SKIP_RETURN 1

/* A string is measured in steps of this many bytes, and at most this many steps. */
#define STRING_STEP_BYTES 4096
#define STRING_STEP_LIMIT (1 << 20)

const volatile __u32 allocation_interval_bytes = 1;

/* How many sampled calls have jumped to code that has no probes, so that their blocks were not seen. */
__u64 unseen_allocation_count;
/* How many threads have made such a jump, and may yet reach a probe that takes their request over. */
__u64 unresolved_jump_count;

/* All threads copy strings here to measure them. Nothing reads the copies. */
char string_scratch[STRING_STEP_BYTES + 1];

/* The call of an allocator function that a thread is in. */
struct allocator_call {
	/* The stack pointer at the function's entry, or 0 if the thread is in no such call. */
	__u64 sp;
	__u64 entry_pc;
	__u64 time_ns;
	/* The requested size, or 0 if the call is not sampled. */
	__u64 size_bytes;
	/* The function's first argument, not counting a heap. */
	__u64 first_argument;
	__u64 heap;
	__u16 signature;
};

/*
 * A sampled block that is being reallocated. It is taken out of `live_blocks` meanwhile, because another thread may be
 * given its address before realloc() returns.
 */
struct pending_realloc {
	/* The block's old address, or 0 if no block is being reallocated. */
	__u64 address;
	struct sampled_block block;
	/* The block is freed even if the call returns NULL. */
	bool is_always_freed;
};

/* A sampled call that has ended in a jump to unknown code. */
struct unresolved_jump {
	/* 0 if there is none. */
	__u64 sp;
	__u64 return_address;
};

struct allocating_thread {
	__u64 start_time;
	struct allocator_call request;
	/* It belongs to `request`. */
	struct pending_realloc pending;
	struct unresolved_jump jump;
	__u64 default_heap;
	/* The heap of the thread's last call, sampled or not, and that call's stack pointer. */
	__u64 last_heap;
	__u64 last_heap_sp;
	/* The sample that is being sent. The BPF stack has no room for it. */
	struct stack_record record;
};

THREAD_STATE_MAP(allocating_threads, struct allocating_thread)

static __always_inline bool is_sampled(__u64 size_bytes)
{
	return (__u64)bpf_get_prandom_u32() * allocation_interval_bytes >> 32 < size_bytes;
}

/* Ends the thread's request. A block that was being reallocated is reported as freed, or put back into the map. */
static __always_inline void end_request(struct allocating_thread *thread, bool has_freed_block)
{
	struct pending_realloc *pending = &thread->pending;
	if (pending->address && has_freed_block)
		report_release(pending->address, pending->block.size_bytes, thread->request.time_ns);
	else if (pending->address)
		remember_block(pending->address, pending->block.size_bytes, pending->block.heap);
	pending->address = 0;
	thread->request.sp = 0;
}

/* `is_accounted_for` says that the jump has led to a probe after all, or that the call has allocated nothing. */
static __always_inline void resolve_jump(struct allocating_thread *thread, bool is_accounted_for)
{
	if (!thread->jump.sp)
		return;
	thread->jump.sp = 0;
	__sync_fetch_and_add(&unresolved_jump_count, -1);
	if (!is_accounted_for)
		__sync_fetch_and_add(&unseen_allocation_count, 1);
}

/* Whether the thread's unresolved jump has led to this entry, as opposed to having returned before it. */
static __always_inline bool continues_jump(const struct allocating_thread *thread, const struct probed_call *call)
{
	const struct unresolved_jump *jump = &thread->jump;
	if (call->sp >= jump->sp)
		return call->sp == jump->sp && call->pc != thread->request.entry_pc &&
		       return_address_of(call) == jump->return_address;
	return call->pc != thread->request.entry_pc &&
	       (!CALL_PUSHES_BYTES || read_own_word(jump->sp) == jump->return_address);
}

/* Handles the entry of a function that neither allocates nor frees a single block. */
static __always_inline void enter_other(struct allocating_thread *thread, __u16 operation, __u64 heap)
{
	if (operation == OPERATION_THROW) {
		end_request(thread, false);
		resolve_jump(thread, true);
	} else if (operation == OPERATION_SET_DEFAULT_HEAP) {
		thread->default_heap = heap;
	} else {
		if (thread->default_heap == heap)
			thread->default_heap = 0;
		remove_heap(heap, operation == OPERATION_DESTROY_HEAP);
	}
}

/* The arguments of a function that allocates, by their roles. */
struct allocator_arguments {
	/* The first argument after any heap. */
	__u64 first;
	__u64 count;
	__u64 size_bytes;
};

static __always_inline __u64 argument_at(const struct probed_call *call, __u64 fourth, __u32 index)
{
	return index == 0   ? call->arguments[0]
	       : index == 1 ? call->arguments[1]
	       : index == 2 ? call->arguments[2]
	                    : fourth;
}

static __always_inline bool takes_block(__u16 signature)
{
	__u16 operation = signature & OPERATION_MASK;
	return operation == OPERATION_REALLOCATE || operation == OPERATION_RESIZE;
}

static __always_inline struct allocator_arguments read_arguments(struct user_registers *registers,
                                                                 const struct probed_call *call)
{
#ifdef __TARGET_ARCH_x86
	__u64 fourth = registers->cx;
#else
	__u64 fourth = registers->regs[3];
#endif
	__u16 signature = call->cookie.subject;
	__u32 first = !!(signature & WITH_HEAP), has_count = !!(signature & WITH_COUNT);
	__u32 index =
		first + (takes_block(signature) || signature & WITH_BLOCK_POINTER) + !!(signature & WITH_ALIGNMENT);
	return (struct allocator_arguments){ .first = argument_at(call, fourth, first),
		                             .count = has_count ? argument_at(call, fourth, index) : 1,
		                             .size_bytes = argument_at(call, fourth, index + has_count) };
}

/* The heap from which a call allocates, or 0. A function that takes a heap may jump to one that takes a part of it. */
static __always_inline __u64 choose_heap(struct allocating_thread *thread, const struct probed_call *call)
{
	__u16 signature = call->cookie.subject;
	bool takes_heap = (signature & (WITH_HEAP | WITH_THREAD_HEAP)) == WITH_HEAP;
	__u64 heap = signature & USES_DEFAULT_HEAP ? thread->default_heap : 0;
	if (takes_heap)
		heap = call->arguments[0];
	else if (signature & WITH_THREAD_HEAP && call->sp == thread->last_heap_sp)
		heap = thread->last_heap;
	thread->last_heap = heap;
	thread->last_heap_sp = takes_heap ? call->sp : 0;
	return heap;
}

/* Handles the entry of a function that allocates. Returns whether the program needs to see this call return. */
static __noinline bool begin_request(struct user_registers *registers, struct allocating_thread *thread,
                                     const struct probed_call *call)
{
	struct allocator_call *request = &thread->request;
	if (call->sp < request->sp && bpf_ktime_get_ns() - request->time_ns < NESTING_LIMIT_NS)
		return false;
	end_request(thread, false);
	if (thread->jump.sp)
		resolve_jump(thread, continues_jump(thread, call));

	__u16 signature = call->cookie.subject;
	struct allocator_arguments arguments = read_arguments(registers, call);
	__u64 heap = choose_heap(thread, call);
	struct pending_realloc *pending = &thread->pending;
	if (takes_block(signature)) {
		__u64 address = signature & WITH_BLOCK_POINTER ? read_own_word(arguments.first) : arguments.first;
		pending->address = address && forget_block(address, &pending->block) ? address : 0;
		pending->is_always_freed = !arguments.count || !arguments.size_bytes || signature & FREES_ON_FAILURE;
	}
	/* If the product overflows, the call fails. A string is sampled later, once its size is known. */
	__u64 size_bytes = arguments.count * arguments.size_bytes;
	if ((signature & OPERATION_MASK) == OPERATION_DUPLICATE)
		size_bytes = !(signature & WITH_OPTIONAL_BUFFER && call->arguments[signature & WITH_HEAP ? 2 : 1]);
	else if (!is_sampled(size_bytes))
		size_bytes = 0;
	if (!size_bytes && !pending->address && call->cookie.flags & HAS_RETURN_PROBE && !(signature & CALLS_ALLOCATOR))
		return false;
	*request = (struct allocator_call){ .sp = call->sp,
		                            .entry_pc = call->pc,
		                            .time_ns = bpf_ktime_get_ns(),
		                            .size_bytes = size_bytes,
		                            .first_argument = arguments.first,
		                            .heap = heap,
		                            .signature = signature };
	return true;
}

/* Handles the entry of any probed function. Returns whether the program needs to see this call return. */
static __always_inline bool enter(struct user_registers *registers, struct task_struct *task,
                                  const struct probed_call *call)
{
	__u16 operation = call->cookie.subject & OPERATION_MASK;
	if (operation == OPERATION_FREE) {
		release_block(call->arguments[0]);
		return false;
	}
	struct allocating_thread *thread = obtain_thread_state(&allocating_threads, task, BPF_LOSS_ALLOCATIONS, 1);
	if (!thread)
		return false;
	if (signature_allocates(operation))
		return begin_request(registers, thread, call);
	enter_other(thread, operation, call->arguments[0]);
	return false;
}

struct string_measure {
	__u64 address;
	__u64 size_bytes;
};

/* A bpf_loop() callback that measures one step of a string. */
static long measure_step(__u32 index, struct string_measure *string)
{
	__u64 offset = (__u64)index * STRING_STEP_BYTES;
	long copied_bytes =
		bpf_probe_read_user_str(string_scratch, sizeof(string_scratch), (void *)(string->address + offset));
	string->size_bytes = offset + (copied_bytes > 0 ? copied_bytes : 1);
	return copied_bytes != sizeof(string_scratch);
}

/* The size of a string with its NUL. The string must have just been written, so that its pages are resident. */
static __noinline __u64 string_size(__u64 address)
{
	struct string_measure string = { address, unknown_zero };
	bpf_loop(STRING_STEP_LIMIT, measure_step, &string, 0);
	return string.size_bytes;
}

/*
 * Whether a tail call leads to a function that returns its first argument, which is then the new block. If the
 * destination has no name, the arguments of calloc()'s jump to memset() give it away.
 */
static __always_inline bool jumps_to_memory_function(const struct allocator_call *request,
                                                     const struct probed_call *call)
{
	if (call->cookie.flags & (TO_MEMORY_FUNCTION | TO_ALLOCATOR))
		return call->cookie.flags & TO_MEMORY_FUNCTION;
	return request->signature & WITH_COUNT && !takes_block(request->signature) && !(__u32)call->arguments[1] &&
	       may_be_pointer(call->arguments[0]) && call->arguments[0] != request->first_argument;
}

/* The address of the block that a call has allocated, or 0. */
static __always_inline __u64 returned_block(const struct allocator_call *request, const struct probed_call *call)
{
	if (request->signature & WITH_BLOCK_POINTER)
		return (__u32)call->result ? 0 : read_own_word(request->first_argument);
	if ((request->signature & OPERATION_MASK) == OPERATION_RESIZE)
		return call->result >= request->size_bytes ? request->first_argument : 0;
	return call->result;
}

/* Handles the end of the thread's request. Returns the new block if it is sampled, and otherwise 0. */
static __noinline __u64 complete_request(struct allocating_thread *thread, const struct probed_call *call)
{
	struct allocator_call *request = &thread->request;
	bool is_tail_call = call->cookie.flags & AT_TAIL_CALL;
	if (is_tail_call && !jumps_to_memory_function(request, call)) {
		if (request->size_bytes && !(call->cookie.flags & TO_ALLOCATOR)) {
			thread->jump = (struct unresolved_jump){ request->sp, return_address_of(call) };
			__sync_fetch_and_add(&unresolved_jump_count, 1);
		}
		end_request(thread, false);
		return 0;
	}
	__u64 address = is_tail_call ? call->arguments[0] : returned_block(request, call);
	/* A block that is resized in place stays in its heap. */
	if (address && address == thread->pending.address)
		request->heap = thread->pending.block.heap;
	end_request(thread, address || thread->pending.is_always_freed);
	if (address && request->size_bytes && (request->signature & OPERATION_MASK) == OPERATION_DUPLICATE) {
		/* At a jump to memcpy(), the string has not been copied yet. */
		__u64 size_bytes = is_tail_call ? call->arguments[2] : string_size(address);
		request->size_bytes = is_sampled(size_bytes) ? size_bytes : 0;
	}
	return address && request->size_bytes && remember_block(address, request->size_bytes, request->heap) ? address
	                                                                                                     : 0;
}

/* Handles the end of an allocator function. Returns whether the call has allocated a sampled block. */
static __always_inline bool leave(struct task_struct *task, const struct probed_call *call, bool has_returned)
{
	struct allocating_thread *thread = find_thread_state(&allocating_threads, task);
	if (!thread || thread->request.sp != call->sp - (has_returned ? CALL_PUSHES_BYTES : 0))
		return false;
	__u64 address = complete_request(thread, call);
	if (!address)
		return false;
	thread->record.words[ALLOCATION_ADDRESS] = address;
	thread->record.words[ALLOCATION_SIZE] = thread->request.size_bytes;
	thread->record.words[ALLOCATION_RETURN_ADDRESS] =
		has_returned ? 0 : original_return_address(task, return_address_of(call));
	return true;
}

enum probe_outcome {
	OUTCOME_NONE,
	OUTCOME_NEEDS_RETURN,
	OUTCOME_SAMPLE,
};

/* This is not inlined, so that its variables do not lie on the small BPF stack while a snapshot is taken. */
static __noinline enum probe_outcome handle_call(struct user_registers *registers, bool is_session)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_recorded(task))
		return OUTCOME_NONE;
	struct probed_call call = read_call(registers);
	/* After the return, a session's thread is no longer at the probed address. */
	bool has_returned = is_session ? bpf_get_func_ip(registers) != call.pc : call.cookie.flags & IS_RETURN_PROBE;
	bool needs_return = call.cookie.flags & AT_ENTRY && !has_returned && enter(registers, task, &call);
	if ((has_returned || call.cookie.flags & (AT_RETURN | AT_TAIL_CALL)) && leave(task, &call, has_returned))
		return OUTCOME_SAMPLE;
	return needs_return ? OUTCOME_NEEDS_RETURN : OUTCOME_NONE;
}

/* Sends the block that the thread has just allocated, with the thread's stack. */
static __always_inline void send_allocation(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct allocating_thread *thread = find_thread_state(&allocating_threads, task);
	if (!thread)
		return;
	fill_header(&thread->record.header, RECORD_ALLOCATION, task, bpf_ktime_get_ns());
	int error = send_stack(context, &thread->record, task, 0);
	if (error) {
		forget_block(thread->record.words[ALLOCATION_ADDRESS], &thread->pending.block);
		count_failure(BPF_LOSS_ALLOCATIONS, error, 1);
	}
}

static __always_inline void handle_probe(struct user_registers *registers)
{
	if (handle_call(registers, false) == OUTCOME_SAMPLE)
		send_allocation(registers);
}

UPROBE_PROGRAMS("?uprobe", watch_allocator, handle_probe)

/* The kernel runs this program at a function's entry, and again after its return unless the result was SKIP_RETURN. */
UPROBE_PROGRAM("?uprobe", watch_allocator_session)
{
	enum probe_outcome outcome = handle_call(registers, true);
	if (outcome == OUTCOME_SAMPLE)
		send_allocation(registers);
	return outcome == OUTCOME_NEEDS_RETURN ? 0 : SKIP_RETURN;
}

struct signal_struct___peak {
	struct {
		int counter;
	} __attribute__((preserve_access_index)) live;
	unsigned long maxrss;
} __attribute__((preserve_access_index));

struct task_struct___peak {
	struct signal_struct___peak *signal;
} __attribute__((preserve_access_index));

/* Sends RECORD_PEAK_MEMORY when the last thread of a process exits. The kernel has just brought `maxrss` up to date. */
SEC("?tp_btf/sched_process_exit")
int BPF_PROG(report_peak_memory, struct task_struct *task)
{
	struct signal_struct___peak *signal = BPF_CORE_READ((struct task_struct___peak *)task, signal);
	if (!is_recorded(task) || BPF_CORE_READ(signal, live.counter))
		return 0;
	struct peak_memory_record record = { .page_count = BPF_CORE_READ(signal, maxrss) };
	fill_header(&record.header, RECORD_PEAK_MEMORY, task, bpf_ktime_get_ns());
	emit_record(&record, sizeof(record));
	return 0;
}
