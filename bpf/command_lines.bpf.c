/*
 * Sends the command line of each program that a target starts. A compiler or a shell may be gone before the recorder
 * could look in /proc, so the arguments are copied at the fork or the exec. The copy takes no lock and causes no page
 * fault.
 *
 * The recorder attaches these programs after those of targets.bpf.c. The kernel runs a tracepoint's programs in that
 * order, so a new process is a target by the time that they see it.
 */
#include "bpf/command_line_records.h"
#include "bpf/common.h"

struct mm_struct___arguments {
	unsigned long arg_start;
	unsigned long arg_end;
} __attribute__((preserve_access_index));

/* How many command lines were lost because the ring was full. */
__u64 lost_command_lines;

/* `room_bytes` must be a constant, because the verifier has to know the size of a reservation. */
static __always_inline void send_arguments(struct task_struct *task, const char *start, __u64 size_bytes,
                                           __u64 room_bytes)
{
	void *ring = current_ring();
	struct command_line_record *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record) + room_bytes, 0) : NULL;
	if (!record) {
		__sync_fetch_and_add(&lost_command_lines, 1);
		return;
	}
	fill_header(&record->header, RECORD_COMMAND_LINE, task, bpf_ktime_get_ns());
	long error = -E2BIG;
	/* Without the barrier, the compiler drops the next test, which the verifier needs to see. */
	barrier_var(size_bytes);
	record->has_gap = 0;
	if (size_bytes <= room_bytes) {
		error = bpf_probe_read_user(record->arguments, size_bytes, start);
	} else if (room_bytes == ARGUMENTS_LIMIT_BYTES) {
		error = bpf_probe_read_user(record->arguments, ARGUMENTS_HEAD_BYTES, start)
		                ?: bpf_probe_read_user(record->arguments + ARGUMENTS_HEAD_BYTES, ARGUMENTS_TAIL_BYTES,
		                                       start + size_bytes - ARGUMENTS_TAIL_BYTES);
		record->has_gap = 1;
		size_bytes = room_bytes;
	}
	record->size_bytes = error ? 0 : size_bytes;
	bpf_ringbuf_submit(record, wakeup_flags(ring));
}

/*
 * Reads the arguments from the current task's memory, which at a fork is the parent's. This does not wait for the
 * recording to start, since a program that starts during --delay may still run afterwards.
 */
static __always_inline void send_command_line(struct task_struct *task)
{
	struct mm_struct___arguments *memory = (void *)BPF_CORE_READ(task, mm);
	if (!memory || !is_target(task))
		return;
	const char *start = (const char *)BPF_CORE_READ(memory, arg_start);
	__u64 size_bytes = BPF_CORE_READ(memory, arg_end) - (__u64)start;
	if (size_bytes <= ARGUMENTS_LIMIT_BYTES / 64)
		send_arguments(task, start, size_bytes, ARGUMENTS_LIMIT_BYTES / 64);
	else if (size_bytes <= ARGUMENTS_LIMIT_BYTES / 8)
		send_arguments(task, start, size_bytes, ARGUMENTS_LIMIT_BYTES / 8);
	else
		send_arguments(task, start, size_bytes, ARGUMENTS_LIMIT_BYTES);
}

SEC("?tp_btf/sched_wakeup_new")
int BPF_PROG(read_fork_arguments, struct task_struct *child)
{
	if (child->pid == child->tgid)
		send_command_line(child);
	return 0;
}

SEC("?tp_btf/sched_process_exec")
int BPF_PROG(read_exec_arguments, struct task_struct *task)
{
	send_command_line(task);
	return 0;
}
