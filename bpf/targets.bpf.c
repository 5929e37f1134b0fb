/* Keeps the set of targets current as processes fork and exec, and reports the ends of their threads. */
#include "bpf/thread_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct collector_settings settings;
struct collector_state state;
__u64 unknown_zero;
__u8 empty_thread_state[THREAD_STATE_LIMIT_BYTES];

/* Threads whose end found no room in the ring. */
__u64 unreported_thread_ends;

/* Defined by THREAD_STATE_MAP(). */
extern int leave_allocating_threads(void), leave_call_stacks(void), leave_span_stacks(void);

/* Run once by the recorder itself. Returns the low bits of the kernel's clock in milliseconds. */
SEC("?raw_tp")
int identify_recorder(__attribute__((unused)) void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	state.pid_namespace_level = BPF_CORE_READ(pid, level);
	struct upid *upid = upid_at(pid, state.pid_namespace_level);
	state.pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	return bpf_ktime_get_ns() / 1000000;
}

/*
 * The recorder runs these two with a pid, in place of map operations of bpf(). The kernel drops a CPU's samples during
 * such an operation, and those are the target's if it has preempted the recorder there.
 */
SEC("?raw_tp")
int has_target(const __u64 *arguments)
{
	__u32 pid = arguments[0];
	return bpf_map_lookup_elem(&targets, &pid) != NULL;
}

SEC("?raw_tp")
int remove_target(const __u64 *arguments)
{
	__u32 pid = arguments[0];
	bpf_map_delete_elem(&targets, &pid);
	return 0;
}

/*
 * The parent wakes its new child with interrupts off. At sched_process_fork the program could be preempted, as on Linux
 * 7.3, and the kernel would skip it for every other fork on that CPU meanwhile.
 */
SEC("?tp_btf/sched_wakeup_new")
int BPF_PROG(follow_fork, struct task_struct *child)
{
	if (child->pid != child->tgid)
		return 0;
	__u32 pid = process_id(child), followed = TARGET_FOLLOWED;
	if (!settings.follows_children || !is_target(bpf_get_current_task_btf())) {
		if (bpf_map_lookup_elem(&targets, &pid))
			bpf_map_delete_elem(&targets, &pid);
		return 0;
	}
	int error = bpf_map_update_elem(&targets, &pid, &followed, BPF_ANY);
	if (error == -E2BIG)
		count_loss(BPF_LOSS_PROCESSES, BPF_CAUSE_STATED, 1);
	else if (error)
		count_failure(BPF_LOSS_PROCESSES, error, 1);
	return 0;
}

static __always_inline void report_end(struct task_struct *task, __u64 execs_ago)
{
	if (!is_recorded(task))
		return;
	struct record_header header;
	fill_header(&header, RECORD_THREAD_EXIT, task, bpf_ktime_get_ns());
	header.thread.start_time -= execs_ago;
	if (!emit_record(&header, sizeof(header)))
		__sync_fetch_and_add(&unreported_thread_ends, 1);
}

static __always_inline void begin_following(struct task_struct *task)
{
	__u32 pid = process_id(task);
	__u32 *target = bpf_map_lookup_elem(&targets, &pid);
	if (target)
		*target = TARGET_FOLLOWED;
}

SEC("?tp_btf/sched_process_exec")
int BPF_PROG(follow_exec, struct task_struct *task)
{
	report_end(task, 1);
	begin_following(task);
	return 0;
}

/* The kernel skips a program while another task is preempted inside it, which must not cost a whole launch. */
SEC("?tp_btf/sched_process_exec")
int BPF_PROG(follow_exec_again, struct task_struct *task)
{
	begin_following(task);
	return 0;
}

SEC("?tp_btf/sched_process_exit")
int BPF_PROG(follow_exit, struct task_struct *task)
{
	report_end(task, 0);
	leave_allocating_threads();
	leave_call_stacks();
	leave_span_stacks();
	return 0;
}
