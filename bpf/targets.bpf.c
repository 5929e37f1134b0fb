/* Keeps the set of targets current as processes fork and exec, and reports the ends of their threads. */
#include "bpf/common.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct collector_settings settings;
struct collector_state state;
__u64 unknown_zero;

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

SEC("?tp_btf/sched_process_fork")
int BPF_PROG(follow_fork, struct task_struct *parent, struct task_struct *child)
{
	if (child->pid != child->tgid)
		return 0;
	__u32 pid = process_id(child), followed = TARGET_FOLLOWED;
	if (!settings.follows_children || !is_target(parent)) {
		if (bpf_map_lookup_elem(&targets, &pid))
			bpf_map_delete_elem(&targets, &pid);
	} else if (bpf_map_update_elem(&targets, &pid, &followed, BPF_ANY)) {
		count_loss(BPF_LOSS_PROCESSES, BPF_CAUSE_STATED, 1);
	}
	return 0;
}

static __always_inline void report_end(struct task_struct *task, __u64 execs_ago)
{
	if (!is_recorded(task))
		return;
	struct record_header header;
	fill_header(&header, RECORD_THREAD_EXIT, task, bpf_ktime_get_ns());
	header.thread.birth -= execs_ago;
	/* Without this record, open spans are closed at the end of the recording, and marked just the same. */
	emit_record(&header, sizeof(header));
}

SEC("?tp_btf/sched_process_exec")
int BPF_PROG(follow_exec, struct task_struct *task)
{
	report_end(task, 1);
	__u32 pid = process_id(task);
	__u32 *target = bpf_map_lookup_elem(&targets, &pid);
	if (target)
		*target = TARGET_FOLLOWED;
	return 0;
}

SEC("?tp_btf/sched_process_exit")
int BPF_PROG(follow_exit, struct task_struct *task)
{
	report_end(task, 0);
	return 0;
}
