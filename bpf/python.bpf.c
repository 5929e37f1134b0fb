/*
 * Keeps the map of CPython processes up to date, and has the one copy of send_own_python_frames() that all programs
 * which take snapshots share. See python_frames.h.
 */
#define READS_ONLY_OWN_TASK
#include "bpf/python_frames.h"

__u64 python_threads[1 << PYTHON_THREAD_BITS];

/* The recorder sets this before it runs add_python_process(). */
struct python_process new_python_process;

__noinline int send_own_python_frames(__u32 pid, __u32 tid, __u64 time_ns)
{
	return send_python_frames((struct user_memory){ .task = bpf_get_current_task_btf() }, pid, tid, time_ns);
}

/*
 * The recorder runs these two programs with a pid as the argument, for the reason that has_target() in targets.bpf.c
 * gives. The first returns 0 or an errno.
 */
SEC("?raw_tp")
int add_python_process(const __u64 *arguments)
{
	__u32 pid = arguments[0];
	return -store_entry(&python_processes, &pid, &new_python_process);
}

SEC("?raw_tp")
int remove_python_process(const __u64 *arguments)
{
	__u32 pid = arguments[0];
	bpf_map_delete_elem(&python_processes, &pid);
	return 0;
}

/*
 * Gives a forked child its parent's entry before the child runs, or removes the entry of an earlier process with the
 * same id. If the update fails, the recorder repeats it when it learns of the child.
 */
SEC("?tp_btf/sched_wakeup_new")
int BPF_PROG(follow_python_fork, struct task_struct *child)
{
	if (child->pid != child->tgid)
		return 0;
	__u32 pid = process_id(child), parent_pid = process_id(bpf_get_current_task_btf());
	const struct python_process *parent = find_python_process(parent_pid);
	if (parent && (settings.follows_children || settings.scope != SCOPE_PROCESSES))
		store_entry(&python_processes, &pid, parent);
	else if (find_python_process(pid))
		bpf_map_delete_elem(&python_processes, &pid);
	return 0;
}

/* Removes the current process's entry. targets.bpf.c calls this at an exec, and when the last thread exits. */
__noinline int leave_python_processes(void)
{
	__u32 pid = process_id(bpf_get_current_task_btf());
	if (find_python_process(pid))
		bpf_map_delete_elem(&python_processes, &pid);
	return 0;
}
