/*
 * Samples allocations, and reports the frees of the sampled ones.
 *
 * A block of `size` bytes is sampled with probability size / interval, or always if it is larger, and stands for the
 * larger of the two: so each byte counts once on average, whatever the sizes and their order.
 *
 * Allocators call each other, and each request must count once. A function whose return instructions are probed is
 * known to be running, and the calls inside it are passed over. One with a return probe is heard of again only if it
 * was sampled, so there the innermost call takes the place of the outer ones.
 */
#include "bpf/calls.h"
#include "bpf/snapshot.h"
#include "bpf/thread_state.h"

/* After this long, a function that seems to be running is taken to have thrown. */
#define NESTING_LIMIT_NS 1000000

/* In a session, the result that spares a call its return probe. */
#define SKIP_RETURN 1

const volatile __u32 allocation_interval_bytes = 1;

struct request {
	/* 0 if the thread is in no allocator. */
	__u64 sp;
	__u64 time_ns;
	/* 0 unless it is sampled. */
	__u64 size_bytes;
	__u64 first_argument;
	__u16 form;
	bool covers_inner_calls;
};

/* A sampled block that is being reallocated. It is out of the map meanwhile: another thread may get its address. */
struct move {
	/* 0 if there is none. */
	__u64 address;
	__u64 sp;
	__u64 time_ns;
	bool is_to_nothing;
};

struct allocating_thread {
	__u64 start_time;
	struct request request;
	struct move move;
};

THREAD_STATE_MAP(allocating_threads, struct allocating_thread)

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

/* Whether it was a sampled one. The look-up takes no lock, and most often says no. */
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

static __always_inline void settle_move(struct task_struct *task, struct move *move, bool has_moved)
{
	if (move->address && has_moved)
		report_release(task, move->address, move->time_ns);
	else if (move->address)
		remember_block(task, move->address);
	move->address = 0;
}

/* A product that overflows is a call that fails, and needs no check here. */
static __always_inline __u64 requested_bytes(const struct call *call)
{
	switch (call->cookie.subject) {
	case FORM_SIZE:
		return call->arguments[0];
	case FORM_COUNT_SIZE:
		return call->arguments[0] * call->arguments[1];
	case FORM_OUT_ALIGNMENT_SIZE:
		return call->arguments[2];
	case FORM_BLOCK_COUNT_SIZE:
		return call->arguments[1] * call->arguments[2];
	default:
		return call->arguments[1];
	}
}

/* Returns whether the call's result is needed. */
static __always_inline bool enter(struct task_struct *task, const struct call *call)
{
	__u16 form = call->cookie.subject;
	if (form == FORM_FREE) {
		if (forget_block(task, call->arguments[0]))
			report_release(task, call->arguments[0], bpf_ktime_get_ns());
		return false;
	}
	struct allocating_thread *thread = obtain_thread_state(&allocating_threads, task, BPF_LOSS_ALLOCATIONS, 1);
	if (!thread)
		return false;
	struct request *request = &thread->request;
	if (call->sp < request->sp && request->covers_inner_calls &&
	    bpf_ktime_get_ns() - request->time_ns < NESTING_LIMIT_NS)
		return false;
	request->sp = 0;

	__u64 size_bytes = requested_bytes(call);
	bool reallocates = form == FORM_BLOCK_SIZE || form == FORM_BLOCK_COUNT_SIZE;
	if (reallocates || call->sp >= thread->move.sp)
		settle_move(task, &thread->move, false);
	bool moves = reallocates && forget_block(task, call->arguments[0]);
	if (moves)
		thread->move = (struct move){ call->arguments[0], call->sp, bpf_ktime_get_ns(), !size_bytes };

	bool is_sampled = (__u64)bpf_get_prandom_u32() * allocation_interval_bytes >> 32 < size_bytes;
	bool has_return_probe = call->cookie.flags & HAS_RETURN_PROBE;
	if (has_return_probe && !is_sampled)
		return moves;
	*request = (struct request){ .sp = call->sp,
		                     .time_ns = bpf_ktime_get_ns(),
		                     .size_bytes = is_sampled ? size_bytes : 0,
		                     .first_argument = call->arguments[0],
		                     .form = form,
		                     .covers_inner_calls = !has_return_probe };
	return true;
}

/*
 * calloc() often ends by jumping to memset(), which returns its first argument. Any other tail call is taken to reach
 * an allocator that has probes of its own.
 */
static __always_inline __u64 resulting_block(const struct request *request, const struct call *call)
{
	if (call->cookie.flags & AT_DEPARTURE)
		return request->form == FORM_COUNT_SIZE && !(__u32)call->arguments[1] &&
		                       call->arguments[0] != request->first_argument
		               ? call->arguments[0]
		               : 0;
	if (request->form == FORM_OUT_ALIGNMENT_SIZE)
		return (__u32)call->result ? 0 : read_own_word(request->first_argument);
	return call->result;
}

static __always_inline void leave(void *context, struct task_struct *task, const struct call *call, bool has_returned)
{
	struct allocating_thread *thread = find_thread_state(&allocating_threads, task);
	if (!thread)
		return;
	__u64 sp = call->sp - (has_returned ? CALL_PUSHES_BYTES : 0);
	if (thread->move.sp == sp)
		settle_move(task, &thread->move,
		            !(call->cookie.flags & AT_DEPARTURE) && (call->result || thread->move.is_to_nothing));
	struct request *request = &thread->request;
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
	struct call call = read_call(registers);
	bool has_returned = call.cookie.flags & IS_RETURN_PROBE;
	if (call.cookie.flags & AT_ENTRY && !has_returned)
		enter(task, &call);
	if (call.cookie.flags & (AT_RETURN | AT_DEPARTURE | IS_RETURN_PROBE))
		leave(registers, task, &call, has_returned);
}

UPROBE_PROGRAMS("?uprobe", watch_allocator, handle_probe)

/* The kernel runs this at the entry, and once more after the return unless it is told not to. */
UPROBE_PROGRAM("?uprobe", watch_allocator_session)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_recorded(task))
		return SKIP_RETURN;
	struct call call = read_call(registers);
	if (bpf_get_func_ip(registers) != call.pc)
		leave(registers, task, &call, true);
	else if (enter(task, &call))
		return 0;
	return SKIP_RETURN;
}
