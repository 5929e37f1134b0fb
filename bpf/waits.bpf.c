/*
 * Off-CPU time. Leaving the CPU only notes the time. The stack is taken when the thread runs again, still inside the
 * scheduler: it has not changed meanwhile, and by then the length of the wait says whether it is worth a copy.
 */
#include "bpf/snapshot.h"

/* A thread reports a wait exactly if it has reported none for this long, which covers every wait of this length. */
#define EXACT_WAIT_NS 1000000

#ifdef __TARGET_ARCH_x86
#define SYSTEM_CALL_FUTEX 202
#else
#define SYSTEM_CALL_FUTEX 98
#endif

struct wait_state {
	/* 0 while it runs. */
	__u64 off_since_ns;
	__u64 woken_ns;
	__u64 reported_ns;
	/* How much more time in unreported waits it takes until one of them is reported. */
	__s64 until_sample_ns;
	struct thread_identity waker;
	__s32 waker_call;
	bool waker_is_target;
	bool was_preempted;
	bool is_cut;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct wait_state);
} wait_states SEC(".maps");

static __always_inline __s64 system_call_number(struct task_struct *task)
{
	struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
#ifdef __TARGET_ARCH_x86
	return registers->orig_ax;
#else
	return registers->syscallno;
#endif
}

static __always_inline void read_system_call(struct system_call *call, struct task_struct *task)
{
	struct pt_regs *registers = (void *)bpf_task_pt_regs(task);
	call->number = has_user_stack(task) ? system_call_number(task) : -1;
#ifdef __TARGET_ARCH_x86
	call->arguments[0] = BPF_CORE_READ(registers, di);
	call->arguments[1] = BPF_CORE_READ(registers, si);
#else
	call->arguments[0] = BPF_CORE_READ(registers, orig_x0);
	call->arguments[1] = BPF_CORE_READ(registers, regs[1]);
#endif
}

/* The field's size differs between kernels. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
}

static __always_inline struct wait_state *create_state(struct task_struct *task)
{
	struct wait_state *wait = bpf_task_storage_get(&wait_states, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!wait)
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_KERNEL_MEMORY, 1);
	else if (!wait->until_sample_ns)
		wait->until_sample_ns = 1 + bpf_get_prandom_u32() % EXACT_WAIT_NS;
	return wait;
}

/*
 * What a wait counts for, or 0 to skip it. Those that are not reported exactly are sampled by time, with steps of
 * random length so that no rhythm in the program can hide one: totals stay unbiased.
 */
static __always_inline __u64 weigh(struct wait_state *wait, __u64 duration_ns, __u64 now_ns)
{
	if (now_ns - wait->reported_ns >= EXACT_WAIT_NS) {
		wait->reported_ns = now_ns;
		return duration_ns;
	}
	__u64 weight_ns = 0;
	wait->until_sample_ns -= duration_ns;
	for (int step = 0; step < 3 && wait->until_sample_ns <= 0; step++) {
		wait->until_sample_ns += EXACT_WAIT_NS / 2 + bpf_get_prandom_u32() % EXACT_WAIT_NS;
		weight_ns += EXACT_WAIT_NS;
	}
	return weight_ns;
}

static __always_inline void describe(struct stack_record *record, struct task_struct *task, struct wait_state *wait,
                                     __u64 since_ns, __u64 now_ns)
{
	fill_header(&record->header, RECORD_WAIT, task, now_ns);
	struct wait_details *details = &record->wait;
	details->duration_ns = now_ns - since_ns;
	details->was_preempted = wait->was_preempted;
	details->is_cut = wait->is_cut;
	details->waits_for_disk = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	read_system_call(&details->call, task);
	if (wait->woken_ns) {
		details->was_woken = true;
		details->runnable_ns = now_ns - wait->woken_ns;
		details->waker = wait->waker;
		details->waker_call = wait->waker_call;
		details->waker_is_target = wait->waker_is_target;
	}
}

SEC("?tp_btf/sched_switch")
int BPF_PROG(wait_begin, bool preempt, struct task_struct *task)
{
	if (!is_recorded(task) || task->__state & TASK_DEAD)
		return 0;
	struct wait_state *wait = create_state(task);
	if (!wait)
		return 0;
	/* A wake-up can overtake the switch. */
	bool is_waking = task->__state & TASK_WAKING;
	wait->off_since_ns = bpf_ktime_get_ns();
	wait->woken_ns = is_waking ? wait->off_since_ns : 0;
	wait->was_preempted = preempt || task->__state == 0;
	wait->is_cut = false;
	return 0;
}

SEC("?tp_btf/sched_waking")
int BPF_PROG(wait_wake, struct task_struct *task)
{
	struct wait_state *wait = bpf_task_storage_get(&wait_states, task, 0, 0);
	if (!wait)
		return 0;
	struct task_struct *waker = bpf_get_current_task_btf();
	__u64 now_ns = bpf_ktime_get_ns(), since_ns = wait->off_since_ns;
	wait->woken_ns = now_ns;
	identify(&wait->waker, waker);
	wait->waker_call = has_user_stack(waker) ? system_call_number(waker) : -1;
	wait->waker_is_target = is_recorded(waker);
	if (!since_ns || now_ns - since_ns < EXACT_WAIT_NS || !wait->waker_is_target ||
	    wait->waker_call != SYSTEM_CALL_FUTEX)
		return 0;

	struct stack_record record = { 0 };
	fill_header(&record.header, RECORD_WAKE, waker, now_ns);
	identify(&record.woken, task);
	if (!emit_stack(ctx, &record, waker, 0))
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_FULL_RING, 1);
	return 0;
}

static __always_inline int end_wait(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct wait_state *wait = bpf_task_storage_get(&wait_states, task, 0, 0);
	if (!wait)
		return 0;
	__u64 since_ns = __sync_lock_test_and_set(&wait->off_since_ns, 0);
	if (!since_ns || !state.start_ns)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns();
	__u64 weight_ns = weigh(wait, now_ns - since_ns, now_ns);
	if (!weight_ns)
		return 0;

	struct stack_record record = { 0 };
	describe(&record, task, wait, since_ns, now_ns);
	record.wait.weight_ns = weight_ns;
	if (!emit_stack(context, &record, task, WITH_KERNEL_FRAMES))
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_FULL_RING, 1);
	return 0;
}

/* From Linux 6.16. */
SEC("?tp_btf/sched_exit_tp")
int wait_end(void *context)
{
	return end_wait(context);
}

/* Before that, on finish_task_switch(). */
SEC("?kprobe")
int wait_end_by_kprobe(void *context)
{
	return end_wait(context);
}

/* Finds the threads that are off the CPU when recording begins. */
SEC("?iter/task")
int adopt_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || is_on_cpu(task) || !is_recorded(task) || task->flags & PF_EXITING)
		return 0;
	struct wait_state *wait = create_state(task);
	if (wait && !wait->off_since_ns) {
		wait->was_preempted = task->__state == 0;
		wait->is_cut = true;
		wait->off_since_ns = state.start_ns;
	}
	return 0;
}

/* Reports the waits that are going on, as far as they have come. It writes a byte for each, to pace its reader. */
SEC("?iter.s/task")
int cut_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || is_on_cpu(task) || task->flags & PF_EXITING)
		return 0;
	struct wait_state *wait = bpf_task_storage_get(&wait_states, task, 0, 0);
	if (!wait)
		return 0;
	__u64 since_ns = wait->off_since_ns, now_ns = bpf_ktime_get_ns();
	if (!since_ns || __sync_val_compare_and_swap(&wait->off_since_ns, since_ns, now_ns) != since_ns)
		return 0;

	wait->is_cut = true;
	struct stack_record record = { 0 };
	describe(&record, task, wait, since_ns, now_ns);
	record.wait.weight_ns = record.wait.duration_ns;
	if (!emit_stack(context, &record, task, WITH_KERNEL_FRAMES | OF_OTHER_TASK))
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_FULL_RING, 1);
	bpf_seq_write(context->meta->seq, &record, 1);
	return 0;
}
