/*
 * Takes a snapshot: copies a thread's user registers and the used part of its stack into a ring, for the recorder to
 * unwind. The entry points are send_stack() and send_sample(), and snapshot_format.h has the record's layout.
 *
 * The code writes directly into the ring's reservation and uses no per-CPU scratch buffer. It is therefore reentrant:
 * one snapshot may interrupt another on the same CPU, as happens in an NMI.
 */
#pragma once

#include "bpf/kernel_entry.h"
#include "bpf/python_frames.h"
#include "bpf/stack_planner.h"

enum snapshot_option {
	WITH_KERNEL_FRAMES = 1 << 0,
	/*
	 * The task is not the current one. The calling program must be sleepable, and must pass a struct snapshot_claim
	 * as the `context` argument.
	 */
	OF_OTHER_TASK = 1 << 1,
	/*
	 * The saved user registers are out of date (see kernel_entry.h). The user stack is left out, and the sample's
	 * stack is shown as truncated.
	 */
	WITH_STALE_REGISTERS = 1 << 2,
};

/*
 * Guards a snapshot of another task, which may resume and change its stack during the copy. `word` points to a value
 * that the task changes before it leaves the scheduler. After the copy, the snapshot is sent only if a compare-and-swap
 * of that value from `expected` to `next` succeeds, which proves that the task has not resumed.
 */
struct snapshot_claim {
	__u64 *word;
	__u64 expected;
	__u64 next;
};

/* Does the compare-and-swap. Returns false if the value has changed, so that the snapshot must be discarded. */
static __always_inline bool commit_claim(const struct snapshot_claim *claim)
{
	return __sync_val_compare_and_swap(claim->word, claim->expected, claim->next) == claim->expected;
}

/* A frame record is a saved frame pointer followed by a return address. */
#define FRAME_RECORD_BYTES 16
#define CACHE_LINE_BYTES 64
#define BPF_RB_PROD_POS 3

/*
 * Long stacks are copied in steps of this size. Once such a step meets an unreadable page, the copy goes page by page.
 */
#define LONG_STEP_BYTES (4 * STACK_PAGE_BYTES)

/*
 * The progress of a copy, which the bpf_loop() callbacks below share.
 *
 * The verifier puts two constraints on this state. Before Linux 6.7, it analyses only a loop's first iteration, and
 * removes the branches that this iteration cannot take. So a callback must not branch on a value that starts as a known
 * constant and later changes. From 6.7, it analyses a loop until the state repeats, which never happens if a known
 * constant grows in each iteration. To satisfy both, such values start from `unknown_zero`.
 */
struct stack_copy {
	struct user_memory memory;
	/* The plan's ranges shrink as they are copied, so they always hold what is left to do. */
	struct stack_plan *plan;
	struct bpf_dynptr *record;
	/*
	 * While replaced returns or frame records are copied, the address of the next one. While ranges are copied, the
	 * user address just past the last piece, which can be extended from there.
	 */
	__u64 next;
	/* Offsets in the record: where the next bytes go, and where the header of the last piece is. */
	__u32 offset;
	__u32 piece_offset;
	/* An upper bound on the number of calls of copy_pages(). */
	__u32 step_limit;
	__u16 piece_count;
	/* The low bits of the record's address in the ring, from which start_piece() computes its padding. */
	__u8 record_low_bits;
};

/* Stores the task's user registers in DWARF order, with `sp` in place of the saved stack pointer. */
static __always_inline void write_registers(struct snapshot_header *snapshot, struct task_struct *task, __u64 sp)
{
	struct user_registers *user = user_registers_of(task);
	__u64 *out = snapshot->registers;
#ifdef __TARGET_ARCH_x86
	out[0] = user->ax, out[1] = user->dx, out[2] = user->cx, out[3] = user->bx;
	out[4] = user->si, out[5] = user->di, out[6] = user->bp, out[7] = sp;
	out[8] = user->r8, out[9] = user->r9, out[10] = user->r10, out[11] = user->r11;
	out[12] = user->r12, out[13] = user->r13, out[14] = user->r14, out[15] = user->r15;
#else
	bpf_probe_read_kernel(out, sizeof(user->regs), user->regs);
	out[31] = sp;
#endif
}

/*
 * Starts an empty piece for the stack memory at `address`. The piece is padded so that its bytes have the same offset
 * within a cache line as they have in the target, which makes copying faster.
 */
static __always_inline void start_piece(struct stack_copy *copy, __u64 address)
{
	struct piece_header *piece = bpf_dynptr_data(copy->record, copy->offset, sizeof(*piece));
	if (!piece)
		return;
	__u32 padding_bytes = (address - copy->record_low_bits - copy->offset - sizeof(*piece)) % CACHE_LINE_BYTES;
	*piece = (struct piece_header){ .address = address, .padding_bytes = padding_bytes };
	copy->piece_offset = copy->offset;
	copy->offset += sizeof(*piece) + padding_bytes;
	copy->piece_count++;
	copy->next = address;
}

/*
 * Appends the next `size_bytes` of the stack to the last piece, and returns false if they cannot be read. `limit_bytes`
 * is an upper bound on the size. It must be a constant, because bpf_dynptr_data() accepts only constant lengths.
 */
static __always_inline bool extend_piece(struct stack_copy *copy, __u64 size_bytes, __u32 limit_bytes)
{
	struct piece_header *piece = bpf_dynptr_data(copy->record, copy->piece_offset, sizeof(*piece));
	void *bytes = bpf_dynptr_data(copy->record, copy->offset, limit_bytes);
	barrier_var(size_bytes);
	if (!piece || !bytes || size_bytes > limit_bytes || !read_user(&copy->memory, bytes, size_bytes, copy->next))
		return false;
	piece->size_bytes += size_bytes;
	copy->offset += size_bytes;
	copy->next += size_bytes;
	copy->plan->own.start = copy->next;
	return true;
}

/* Makes the first of the plan's other ranges its `own` range. Returns false if there is none. */
static __always_inline bool move_to_next_range(struct stack_plan *plan)
{
	packed_range next = plan->others[0];
	if (!next)
		return false;
	for (int i = 1; i < OTHER_RANGE_LIMIT; i++)
		plan->others[i - 1] = plan->others[i];
	plan->others[OTHER_RANGE_LIMIT - 1] = 0;
	plan->own = (struct stack_range){ packed_start(next), packed_start(next) + packed_size_bytes(next) };
	plan->ends_at_gap = false;
	return true;
}

/*
 * A bpf_loop() callback that copies one step of the plan's `own` range, and skips a page that it cannot read. When that
 * range is finished, the next range takes its place. Returns 1 when all are finished.
 */
static __attribute__((unused)) long copy_pages(__attribute__((unused)) __u32 index, struct stack_copy *copy)
{
	struct stack_range *remaining = &copy->plan->own;
	if (remaining->start >= remaining->end)
		return !move_to_next_range(copy->plan);
	if (remaining->start != copy->next)
		start_piece(copy, remaining->start);
	__u64 left_bytes = remaining->end - remaining->start,
	      page_bytes = STACK_PAGE_BYTES - remaining->start % STACK_PAGE_BYTES;
	if (left_bytes >= LONG_STEP_BYTES && !copy->plan->expects_gaps) {
		if (extend_piece(copy, LONG_STEP_BYTES, LONG_STEP_BYTES))
			return 0;
		copy->plan->expects_gaps = true;
	}
	if (extend_piece(copy, page_bytes < left_bytes ? page_bytes : left_bytes, STACK_PAGE_BYTES))
		return 0;
	remaining->start += page_bytes;
	/*
	 * An unreadable page marks the top of an unknown stack only if it is well above the stack pointer. The red
	 * zone, and the page that the stack is just growing into, may be unreadable as well.
	 */
	if (copy->plan->ends_at_gap && remaining->start > copy->plan->sp + STACK_PAGE_BYTES)
		remaining->end = 0;
	return 0;
}

/* A bpf_loop() callback that copies one frame record as a piece of its own, and moves on to the caller's record. */
static __attribute__((unused)) long copy_frame_record(__attribute__((unused)) __u32 index, struct stack_copy *copy)
{
	struct piece_header *piece = bpf_dynptr_data(copy->record, copy->offset, sizeof(*piece) + FRAME_RECORD_BYTES);
	if (!piece || !read_user(&copy->memory, piece + 1, FRAME_RECORD_BYTES, copy->next))
		return 1;
	*piece = (struct piece_header){ .address = copy->next, .size_bytes = FRAME_RECORD_BYTES };
	copy->offset += sizeof(*piece) + FRAME_RECORD_BYTES;
	copy->piece_count++;
	copy->next = *(__u64 *)(piece + 1);
	return 0;
}

/* A bpf_loop() callback that writes one element of SECTION_REPLACED_RETURNS. */
static __attribute__((unused)) long copy_replaced_return(__attribute__((unused)) __u32 index, struct stack_copy *copy)
{
	struct replaced_return *out = bpf_dynptr_data(copy->record, copy->offset, sizeof(*out));
	if (!out)
		return 1;
	*out = take_replaced_return(&copy->next);
	copy->offset += sizeof(*out);
	return 0;
}

/* Writes the header of a section. The caller writes its `size_bytes` next, and advances the offset past them. */
static __always_inline void start_section(struct stack_copy *copy, enum snapshot_section_type type, __u32 size_bytes)
{
	struct section_header *section = bpf_dynptr_data(copy->record, copy->offset, sizeof(*section));
	if (section)
		*section = (struct section_header){ type, size_bytes };
	copy->offset += sizeof(*section);
}

/*
 * Gets another task's kernel stack, and returns its size in bytes, or at most 0 on failure. The kernel collects the
 * frames in a per-CPU buffer, which another program may overwrite if this one is preempted. So the call is repeated if
 * a preemption happened during it.
 */
static __always_inline long copy_other_kernel_frames(struct task_struct *task, void *frames, __u32 size_bytes)
{
	const volatile struct task_struct *current = bpf_get_current_task_btf();
	for (int try = 0; try < 3; try++) {
		__u64 preemptions = current->nivcsw;
		long used_bytes = bpf_get_task_stack(task, frames, size_bytes, 0);
		if (current->nivcsw == preemptions)
			return used_bytes;
	}
	return 0;
}

/* Writes the addresses of the task's kernel frames at `offset` in the record, and returns how many there are. */
static __always_inline __u32 copy_kernel_frames(void *context, struct stack_copy *copy, __u32 offset)
{
	const __u32 size_bytes = KERNEL_FRAME_LIMIT * sizeof(__u64);
	void *frames = bpf_dynptr_data(copy->record, offset, size_bytes);
	if (!frames)
		return 0;
	long used_bytes = copy->memory.is_other_task ? copy_other_kernel_frames(copy->memory.task, frames, size_bytes)
	                                             : bpf_get_stack(context, frames, size_bytes, 0);
	return used_bytes > 0 ? (__u64)used_bytes / sizeof(__u64) : 0;
}

/* A bpf_loop() callback that writes SECTION_GO_THREAD. It is run at most once. */
static __attribute__((unused)) long copy_go_thread(__attribute__((unused)) __u32 index, struct stack_copy *copy)
{
	start_section(copy, SECTION_GO_THREAD, sizeof(struct go_thread));
	struct go_thread *out = bpf_dynptr_data(copy->record, copy->offset, sizeof(*out));
	if (out)
		read_go_thread(&copy->memory, copy->plan->go_thread, out);
	copy->offset += sizeof(*out);
	return 1;
}

/* It is not inlined, which leaves its caller with fewer values to keep on the BPF stack. */
static __noinline __attribute__((unused)) int write_header(struct snapshot_header *snapshot,
                                                           const struct stack_copy *copy)
{
	const struct stack_plan *plan = copy->plan;
	struct task_struct *task = copy->memory.task;
	snapshot->pc = plan->pc;
	write_registers(snapshot, task, plan->sp);
	__u32 thread_key = thread_hint_key(task->pid, task->self_exec_id, plan->is_off_thread_stack);
	snapshot->hint_keys =
		(struct hint_keys){ thread_key * plan->uses_thread_hint, task->tgid, thread_stack_top(task) };
	snapshot->return_trampoline = return_trampoline_of(task);
	snapshot->guessed_top = plan->own.end * plan->is_top_guessed;
	snapshot->section_count = 1 + is_nonzero(plan->go_thread);
	snapshot->has_user_stack = plan->has_user_stack;
	snapshot->is_32_bit = plan->is_32_bit;
	return 0;
}

/* Writes the sections and the pieces. */
static __always_inline void copy_user_memory(struct stack_copy *copy)
{
	start_section(copy, SECTION_REPLACED_RETURNS,
	              copy->plan->replaced_return_count * sizeof(struct replaced_return));
	copy->next = innermost_return_instance(copy->memory.task);
	bpf_loop(copy->plan->replaced_return_count, copy_replaced_return, copy, 0);
	bpf_loop(is_nonzero(copy->plan->go_thread), copy_go_thread, copy, 0);
	if (settings.uses_frame_pointers) {
		copy->next = frame_pointer(copy->memory.task);
		bpf_loop(copy->plan->frame_record_count, copy_frame_record, copy, 0);
	}
	copy->next = unknown_zero;
	bpf_loop(copy->step_limit, copy_pages, copy, 0);
}

/*
 * Reserves a record in this CPU's ring, carries out the plan, and submits the record. Returns as send_stack() does.
 *
 * A BPF program has only 512 bytes of stack. This function is not inlined, so that its variables and the planner's can
 * occupy the same bytes at different times.
 */
static __noinline __attribute__((unused)) int send_planned_snapshot(void *context, const struct stack_record *record,
                                                                    struct stack_plan *plan, struct task_struct *task,
                                                                    __u64 options)
{
	void *ring = current_ring();
	if (!ring)
		return -ENOSPC;
	/* Hide the values of the ranges from the verifier. The comment on struct stack_copy says why. */
	plan->own.start += unknown_zero, plan->own.end += unknown_zero;
	struct bpf_dynptr reservation;
	struct stack_copy copy = {
		.memory = { task, options & OF_OTHER_TASK }, .plan = plan, .record = &reservation, .next = unknown_zero
	};

	const __u32 head_bytes = sizeof(*record) + sizeof(struct snapshot_header);
	__u32 kernel_bytes = options & WITH_KERNEL_FRAMES ? KERNEL_FRAME_LIMIT * sizeof(__u64) : 0;
	__u32 stack_bytes = plan->own.end - plan->own.start, range_count = 1;
	for (int i = 0; i < OTHER_RANGE_LIMIT; i++) {
		stack_bytes += packed_size_bytes(plan->others[i]);
		range_count += is_nonzero(packed_size_bytes(plan->others[i]));
	}
	/* The extra steps cover a partial page at each end of a range, and the step that moves to the next range. */
	copy.step_limit = stack_bytes / STACK_PAGE_BYTES + 3 * range_count;
	copy.offset = head_bytes + kernel_bytes;
	/*
	 * A step asks bpf_dynptr_data() for a whole page even if it copies less, so the record ends with a spare page.
	 */
	__u32 size_bytes = copy.offset + sizeof(struct section_header) +
	                   plan->replaced_return_count * sizeof(struct replaced_return) +
	                   is_nonzero(plan->go_thread) * (sizeof(struct section_header) + sizeof(struct go_thread)) +
	                   plan->frame_record_count * (sizeof(struct piece_header) + FRAME_RECORD_BYTES) + stack_bytes +
	                   copy.step_limit * (sizeof(struct piece_header) + CACHE_LINE_BYTES) + STACK_PAGE_BYTES;
	/* The record will start at the producer position, after the ring's own 8-byte header. */
	copy.record_low_bits = bpf_ringbuf_query(ring, BPF_RB_PROD_POS) + sizeof(__u64);
	int error = predict_reserve_error(ring, size_bytes);
	bpf_ringbuf_reserve_dynptr(ring, size_bytes, 0, &reservation);
	struct stack_record *head = bpf_dynptr_data(&reservation, 0, head_bytes);
	if (!head) {
		bpf_ringbuf_discard_dynptr(&reservation, BPF_RB_NO_WAKEUP);
		return error;
	}

	*head = *record;
	struct snapshot_header *snapshot = (void *)(head + 1);
	write_header(snapshot, &copy);
	snapshot->kernel_bytes = kernel_bytes;
	snapshot->kernel_frame_count = kernel_bytes ? copy_kernel_frames(context, &copy, head_bytes) : 0;
	copy_user_memory(&copy);
	snapshot->piece_count = copy.piece_count;
	if (copy.memory.is_other_task && !commit_claim(context)) {
		bpf_ringbuf_discard_dynptr(&reservation, BPF_RB_NO_WAKEUP);
		return -EAGAIN;
	}
	bpf_ringbuf_submit_dynptr(&reservation, wakeup_flags(ring));
	return 0;
}

/*
 * Copies memory onto itself with a helper. The verifier then forgets what it knew about the contents, so it can merge
 * the code paths that filled the memory, instead of checking the rest of the program once for each path.
 */
static __always_inline void hide_from_verifier(void *memory, __u32 size_bytes)
{
	bpf_probe_read_kernel(memory, size_bytes, memory);
}

/* Like plan_own_snapshot(), but for another task. Only a sleepable program may call it. */
static __noinline __attribute__((unused)) int plan_other_snapshot(struct stack_plan *plan, struct task_struct *task,
                                                                  __u32 pid)
{
	plan_snapshot(plan, &(struct user_memory){ task, true }, pid);
	return 0;
}

/*
 * Sends `record`, followed by a snapshot of `task`. `options` has bits of enum snapshot_option. `context` is the
 * program's context, or a struct snapshot_claim with OF_OTHER_TASK. Returns 0 on success, -EAGAIN if the other task
 * resumed during the copy, or another negative errno to pass to count_failure().
 */
static __always_inline int send_stack(void *context, struct stack_record *record, struct task_struct *task, int options)
{
	const struct record_header *header = &record->header;
	int error = options & OF_OTHER_TASK
	                    ? send_other_python_frames(header, task)
	                    : send_own_python_frames(header->thread.pid, header->thread.tid, header->time_ns);
	if (error)
		return error;
	struct stack_plan plan = { 0 };
	if (options & OF_OTHER_TASK) {
		hide_from_verifier(record, sizeof(*record));
		plan_other_snapshot(&plan, task, record->header.thread.pid);
		hide_from_verifier(&plan, sizeof(plan));
	} else {
		plan_own_snapshot(&plan, record->header.thread.pid);
	}
	if (options & WITH_STALE_REGISTERS)
		plan = (struct stack_plan){ .has_user_stack = plan.has_user_stack };
	return send_planned_snapshot(context, record, &plan, task, options);
}

/* Whether the task's saved user registers are out of date. `live` holds the registers that the sample interrupted. */
static __always_inline bool has_stale_registers(const struct user_registers *live, struct task_struct *task)
{
#ifdef __TARGET_ARCH_x86
	const struct user_registers *saved = user_registers_of(task);
	/*
	 * The verifier forbids this arithmetic on a kernel pointer, so a helper copies the pointer into a plain
	 * integer.
	 */
	__u64 saved_address = 0;
	bpf_probe_read_kernel(&saved_address, sizeof(saved_address), &saved);
	return !are_saved_registers_current(&(struct entry_registers){ live->ip, live->sp, live->bp, live->cx },
	                                    &(struct entry_registers){ saved->ip, saved->sp, saved->bp, saved->cx },
	                                    saved_address);
#else
	return false;
#endif
}

/* Like send_stack(), for a perf event's sample. A sample may be taken in an NMI, so its registers may be stale. */
static __always_inline int send_sample(struct bpf_perf_event_data *context, struct stack_record *record,
                                       struct task_struct *task, int options)
{
	if (has_stale_registers(&context->regs, task))
		options |= WITH_STALE_REGISTERS;
	return send_stack(context, record, task, options);
}
