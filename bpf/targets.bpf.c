/*
 * Keeps the `targets` map up to date as processes fork and exec, and tells the recorder when a target's thread ends.
 * This file also defines the global variables that all the BPF programs share.
 */
#include "bpf/thread_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct collector_settings settings;
struct collector_state state;
__u64 unknown_zero;
__u8 empty_thread_state[THREAD_STATE_LIMIT_BYTES];

/* A process's CPU time is unknown at its exit if more than this many of its threads are still exiting. */
#define EXITING_THREAD_LIMIT 1024

/* How many records of a thread's end were lost because the ring was full. */
__u64 lost_thread_exits;

/* THREAD_STATE_MAP() defines these. Each deletes the current thread's entry from one map of per-thread state. */
extern int leave_allocating_threads(void), leave_call_stacks(void), leave_span_stacks(void);

/* Defined in python.bpf.c. */
extern int leave_python_processes(void);

/*
 * The recorder runs this program once, to store its own pid namespace in `state`. Returns the low 32 bits of the
 * kernel's monotonic clock in milliseconds, from which the recorder can tell whether it is in a time namespace.
 */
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
 * The recorder runs has_target() and remove_target() directly, with a pid as the argument, instead of using the map
 * operations of the bpf() system call. The kernel drops all samples on a CPU during such an operation. If a target
 * preempted the recorder in the middle of one, the target's samples would be lost until the recorder resumed.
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
 * Makes a new process a target if its parent is one and children are followed. Otherwise, removes any entry that an
 * earlier process with the same pid left behind.
 *
 * This uses sched_wakeup_new, which runs in the parent with interrupts disabled. At sched_process_fork, the program
 * could be preempted (as on Linux 7.3), and until it resumed the kernel would skip it for every other fork on that CPU.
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
	state.may_be_target[pid % TARGET_FILTER_SIZE] = true;
	int error = bpf_map_update_elem(&targets, &pid, &followed, BPF_ANY);
	if (error == -E2BIG)
		count_loss(BPF_LOSS_PROCESSES, BPF_CAUSE_STATED, 1);
	else if (error)
		count_failure(BPF_LOSS_PROCESSES, error, 1);
	return 0;
}

struct thread_walk {
	struct list_head *head;
	struct list_head *node;
	__u64 cpu_ns;
	__u64 wakeup_count;
};

static long add_next_thread(__attribute__((unused)) __u32 index, struct thread_walk *walk)
{
	struct list_head *node = walk->node;
	walk->node = node = BPF_CORE_READ(node, next);
	if (node == walk->head)
		return 1;
	struct task_struct *thread = (void *)node - bpf_core_field_offset(struct task_struct, thread_node);
	walk->cpu_ns += BPF_CORE_READ(thread, se.sum_exec_runtime);
	walk->wakeup_count += BPF_CORE_READ(thread, nvcsw);
	return 0;
}

/*
 * Adds up a process's CPU time and wake-ups as the kernel does. If that fails, `cpu_ns` stays 0. When the kernel
 * releases a thread, it moves that thread's figures from the list into the process's sums, which spoils a walk that is
 * under way.
 */
static __always_inline void sum_threads(struct process_end_record *record, struct task_struct *task)
{
	struct signal_struct *signal = BPF_CORE_READ(task, signal);
	struct list_head *head = (void *)signal + bpf_core_field_offset(struct signal_struct, thread_head);
	__u64 released_ns = BPF_CORE_READ(signal, sum_sched_runtime);
	struct thread_walk walk = { head, head, released_ns, BPF_CORE_READ(signal, nvcsw) };
	bpf_loop(EXITING_THREAD_LIMIT, add_next_thread, &walk, 0);
	record->wakeup_count = walk.wakeup_count;
	if (walk.node == head && BPF_CORE_READ(signal, sum_sched_runtime) == released_ns)
		record->cpu_ns = walk.cpu_ns;
}

/*
 * Sends RECORD_THREAD_EXIT or RECORD_PROCESS_END. An exec also ends a thread's identity (see start_time_of()). After an
 * exec, pass 1 as `execs_ago`, so that the record names the identity that the thread had before.
 */
static __always_inline void report_thread_end(struct task_struct *task, __u64 execs_ago)
{
	if (!is_recorded(task))
		return;
	/* An exiting thread has already been subtracted from `live`. Several that exit at once can each find it 0. */
	bool is_last = !execs_ago && BPF_CORE_READ(task, signal, live.counter) == 0;
	struct process_end_record record = { 0 };
	fill_header(&record.header, is_last || execs_ago ? RECORD_PROCESS_END : RECORD_THREAD_EXIT, task,
	            bpf_ktime_get_ns());
	record.header.thread.start_time -= execs_ago;
	if (is_last)
		sum_threads(&record, task);
	if (!emit_record(&record, is_last || execs_ago ? sizeof(record) : sizeof(record.header)))
		__sync_fetch_and_add(&lost_thread_exits, 1);
}

/* Starts to record a launched command at its exec, by changing TARGET_AWAITS_EXEC to TARGET_FOLLOWED. */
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
	report_thread_end(task, 1);
	leave_python_processes();
	begin_following(task);
	return 0;
}

/*
 * A backup for follow_exec(). The kernel skips a tracepoint's program while another task on the same CPU is preempted
 * inside that program. If it skipped the exec of a launched command, nothing at all would be recorded.
 */
SEC("?tp_btf/sched_process_exec")
int BPF_PROG(follow_exec_again, struct task_struct *task)
{
	begin_following(task);
	return 0;
}

SEC("?tp_btf/sched_process_exit")
int BPF_PROG(follow_exit, struct task_struct *task)
{
	report_thread_end(task, 0);
	leave_allocating_threads();
	leave_call_stacks();
	leave_span_stacks();
	if (BPF_CORE_READ(task, signal, live.counter) == 0)
		leave_python_processes();
	return 0;
}
