/*
 * Off-CPU time. Leaving the CPU only notes the time. The stack is taken when the thread runs again, still inside the
 * scheduler: it has not changed meanwhile, and by then the length of the wait says whether it is worth a copy.
 *
 * The thread itself, its waker and the recorder's iterators all reach a wait's state, on different CPUs. Whoever
 * changes `since` atomically owns the time up to then, so no time is reported twice.
 */
#include "bpf/snapshot.h"

/* A thread reports a wait exactly if it has reported none for this long, which covers every wait of this length. */
#define EXACT_WAIT_NS 1000000

/* A shorter wait is not announced while it lasts. */
#define OPEN_WAIT_NS 100000000

/* Flags in `since`: an earlier part of the wait has been reported, and RECORD_OPEN_WAIT has been sent for this part. */
#define SINCE_CUT (1ULL << 63)
#define SINCE_ANNOUNCED (1ULL << 62)

/* The `since` of a wait that began before the programs were attached. */
#define SINCE_UNKNOWN 1

#ifdef __TARGET_ARCH_x86
#define SYSTEM_CALL_FUTEX 202
#else
#define SYSTEM_CALL_FUTEX 98
#endif

struct wait_state {
	/* The time at which it left the CPU, with flags. 0 while it runs. */
	__u64 since;
	/* Of the latest wake-up, which can come before the switch that it ends and is therefore never cleared. */
	__u64 woken_ns;
	__u64 reported_ns;
	/* How much more time in unreported waits it takes until one of them is reported. */
	__s64 until_sample_ns;
	struct thread_identity waker;
	__s32 waker_call;
	bool waker_is_target;
	bool was_preempted;
};

/*
 * By the address of a task. It is preallocated, since the scheduler holds its lock while entries are added. Task
 * storage would allocate there, and is refused while a preempted thread on the same CPU is using it.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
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

static __always_inline struct wait_state *find_state(struct task_struct *task)
{
	return bpf_map_lookup_elem(&wait_states, &(__u64){ (__u64)task });
}

/* Does nothing if the task has a state. */
static __always_inline void add_state(struct task_struct *task, __u64 since, bool was_preempted)
{
	struct wait_state wait = { .since = since,
		                   .until_sample_ns = 1 + bpf_get_prandom_u32() % EXACT_WAIT_NS,
		                   .was_preempted = was_preempted };
	int error = bpf_map_update_elem(&wait_states, &(__u64){ (__u64)task }, &wait, BPF_NOEXIST);
	if (error && error != -EEXIST)
		count_failure(BPF_LOSS_WAITS, error, 1);
}

static __always_inline void remove_state(struct task_struct *task)
{
	bpf_map_delete_elem(&wait_states, &(__u64){ (__u64)task });
}

/* When the part of the wait that is yet to be reported began. */
static __always_inline __u64 start_of(__u64 since, __u64 recording_start_ns)
{
	__u64 since_ns = since & ~(SINCE_CUT | SINCE_ANNOUNCED);
	return since_ns > recording_start_ns ? since_ns : recording_start_ns;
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
                                     __u64 duration_ns, __u64 now_ns)
{
	fill_header(&record->header, RECORD_WAIT, task, now_ns);
	struct wait_details *details = &record->wait;
	details->duration_ns = duration_ns;
	details->was_preempted = wait->was_preempted;
	details->waits_for_disk = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	read_system_call(&details->call, task);
	/* Only a wake-up makes a blocked thread runnable, so the latest one is then that of this wait. */
	__u32 task_state = task->__state;
	__u64 woken_ns = wait->woken_ns;
	if (woken_ns && woken_ns <= now_ns && (task_state == 0 || task_state & TASK_WAKING)) {
		details->was_woken = true;
		details->runnable_ns = now_ns - woken_ns;
		details->waker = wait->waker;
		details->waker_call = wait->waker_call;
		details->waker_is_target = wait->waker_is_target;
	}
}

/* Waits are followed from the moment of attaching, so that none is missed between the start and adopt_waits(). */
SEC("?tp_btf/sched_switch")
int BPF_PROG(wait_begin, bool preempt, struct task_struct *task)
{
	bool is_dead = task->__state & TASK_DEAD, was_preempted = preempt || task->__state == 0;
	if (!is_dead && !is_target(task))
		return 0;
	struct wait_state *wait = find_state(task);
	if (!wait) {
		if (!is_dead)
			add_state(task, bpf_ktime_get_ns(), was_preempted);
		return 0;
	}
	wait->was_preempted = was_preempted;
	__u64 unended = __sync_lock_test_and_set(&wait->since, is_dead ? 0 : bpf_ktime_get_ns());
	/* The kernel skips a kprobe's program while a task on that CPU is inside a system call on any BPF map. */
	if (unended > SINCE_UNKNOWN && state.start_ns)
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_KERNEL_BUSY, 1);
	if (is_dead)
		remove_state(task);
	return 0;
}

SEC("?tp_btf/sched_waking")
int BPF_PROG(wait_wake, struct task_struct *task)
{
	struct wait_state *wait = find_state(task);
	if (!wait)
		return 0;
	struct task_struct *waker = bpf_get_current_task_btf();
	__u64 since = wait->since, now_ns = bpf_ktime_get_ns();
	wait->woken_ns = now_ns;
	identify(&wait->waker, waker);
	wait->waker_call = has_user_stack(waker) ? system_call_number(waker) : -1;
	wait->waker_is_target = is_recorded(waker);
	if (!since || !wait->waker_is_target || wait->waker_call != SYSTEM_CALL_FUTEX ||
	    (!(since & SINCE_CUT) && now_ns - start_of(since, 0) < EXACT_WAIT_NS))
		return 0;

	struct stack_record record = { 0 };
	fill_header(&record.header, RECORD_WAKE, waker, now_ns);
	identify(&record.woken, task);
	int error = send_stack(ctx, &record, waker, 0);
	if (error)
		count_failure(BPF_LOSS_WAITS, error, 1);
	return 0;
}

static __always_inline int end_wait(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct wait_state *wait = find_state(task);
	if (!wait)
		return 0;
	__u64 since = __sync_lock_test_and_set(&wait->since, 0), recording_start_ns = state.start_ns;
	if (!since || !recording_start_ns)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(), start_ns = start_of(since, recording_start_ns);
	__u64 weight_ns = weigh(wait, now_ns - start_ns, now_ns);
	if (!weight_ns)
		return 0;

	struct stack_record record = { 0 };
	describe(&record, task, wait, now_ns - start_ns, now_ns);
	record.wait.weight_ns = weight_ns;
	record.wait.is_split = since & SINCE_CUT || start_ns == recording_start_ns;
	int error = send_stack(context, &record, task, WITH_KERNEL_FRAMES);
	if (error)
		count_failure(BPF_LOSS_WAITS, error, 1);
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

/* Before recording begins, finds the threads that have been off the CPU since before wait_begin() was attached. */
SEC("?iter/task")
int adopt_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || is_on_cpu(task) || !is_target(task) || task->flags & PF_EXITING)
		return 0;
	add_state(task, SINCE_UNKNOWN, task->__state == 0);
	/* It may have come back, or even died, before it had the state. */
	struct wait_state *wait = find_state(task);
	if (BPF_CORE_READ(task, __state) & TASK_DEAD)
		remove_state(task);
	else if (wait && is_on_cpu(task))
		__sync_val_compare_and_swap(&wait->since, SINCE_UNKNOWN, 0);
	return 0;
}

/* Set by the recorder for each run of visit_waits(). */
__u32 splits_waits;

/*
 * Reports the waits that are going on. If it cuts them, the rest of each is reported as a wait of its own. Otherwise it
 * announces each long one once, and the wait is still reported whole when it ends. It writes a byte for each record,
 * to pace its reader.
 */
SEC("?iter.s/task")
int visit_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct wait_state *wait = task ? find_state(task) : 0;
	if (!wait)
		return 0;
	struct snapshot_claim claim = { .word = &wait->since, .expected = wait->since };
	if (!claim.expected || (!splits_waits && claim.expected & SINCE_ANNOUNCED))
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(), duration_ns = now_ns - start_of(claim.expected, state.start_ns);
	if ((!splits_waits && duration_ns < OPEN_WAIT_NS) || is_on_cpu(task))
		return 0;

	claim.next = splits_waits ? now_ns | SINCE_CUT : claim.expected | SINCE_ANNOUNCED;
	hide_from_verifier(&claim.expected, sizeof(claim.expected));
	hide_from_verifier(&claim.next, sizeof(claim.next));
	struct stack_record record = { 0 };
	describe(&record, task, wait, duration_ns, now_ns);
	record.header.type = splits_waits ? RECORD_WAIT : RECORD_OPEN_WAIT;
	record.wait.weight_ns = duration_ns;
	record.wait.is_split = true;
	int error = send_stack(&claim, &record, task, WITH_KERNEL_FRAMES | OF_OTHER_TASK);
	/* An announcement that fails is tried again at the next run. */
	if (error && splits_waits && take_claim(&claim))
		count_failure(BPF_LOSS_WAITS, error, 1);
	bpf_seq_write(context->meta->seq, &record, 1);
	return 0;
}
