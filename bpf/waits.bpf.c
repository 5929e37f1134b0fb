/*
 * Measures waits: the intervals that a target's threads spend off the CPU, whether blocked or preempted.
 *
 * When a thread is switched out, wait_begin() only notes the time. The stack is copied by wait_end(), when the thread
 * runs again but is still inside the scheduler. The stack has not changed in between, and by then the length of the
 * wait is known, so most short waits can be skipped without a copy.
 *
 * A thread's struct wait_state can be accessed from several CPUs at once: by the thread itself, by its waker, and by
 * the task iterators that the recorder runs. Time is claimed by changing `since` atomically. Only the program that made
 * the change reports the time up to that moment, so no time is reported twice.
 */
#include "bpf/system_call.h"

/*
 * A wait is reported with its exact duration if it ends at least this long after the thread's last exact report. That
 * includes every wait that lasts this long. The other waits are sampled: see wait_weight_ns().
 */
#define EXACT_WAIT_NS 1000000

/* A wait that is still in progress is announced with RECORD_OPEN_WAIT once it has lasted this long. */
#define OPEN_WAIT_NS 100000000

/* A flag in `since`: the wait was split, and its part before that time has been reported. */
#define SINCE_SPLIT (1ULL << 63)
/* A flag in `since`: RECORD_OPEN_WAIT has been sent for the part of the wait that starts at that time. */
#define SINCE_ANNOUNCED (1ULL << 62)

/* The value of `since` for a wait that began before the programs were attached. */
#define SINCE_UNKNOWN 1

struct wait_state {
	/* When the thread left the CPU, or when its wait was last split, plus the SINCE_ flags. 0 while it runs. */
	__u64 since;
	/*
	 * The time of the thread's latest wake-up, which the `waker` fields also describe. A wake-up can be seen before
	 * the context switch that begins its wait, so wait_begin() must not clear these fields.
	 */
	__u64 woken_ns;
	__u64 last_exact_report_ns;
	/* How much more time the thread must spend in sampled waits before the next one of them is reported. */
	__s64 until_sample_ns;
	struct thread_identity waker;
	__s32 waker_call;
	bool waker_is_target;
	bool was_preempted;
	bool was_stopped;
};

/*
 * The state of each target thread, keyed by the address of its task_struct. The recorder sets the map's real size.
 *
 * The map is preallocated, because entries are added while the scheduler holds its run-queue lock. Task storage would
 * allocate memory there, and the kernel refuses access to it while a preempted thread on the same CPU is using it.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct wait_state);
} wait_states SEC(".maps");

/* Such a thread's registers still show the system call that the stop interrupted. */
static __always_inline bool is_stopped(struct task_struct *task)
{
	return task->__state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN) || BPF_CORE_READ_BITFIELD_PROBED(task, frozen);
}

/* The flag TIF_SIGPENDING would say the same, but its bit differs between kernels. */
static __always_inline bool has_signal_or_stop(struct task_struct *task)
{
	__u64 pending =
		BPF_CORE_READ(task, pending.signal.sig[0]) | BPF_CORE_READ(task, signal, shared_pending.signal.sig[0]);
	return pending & ~BPF_CORE_READ(task, blocked.sig[0]) || BPF_CORE_READ(task, jobctl) & JOBCTL_ANY_STOP;
}

/* Reads on_cpu as a bitfield, because the field's size differs between kernels. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
}

static __always_inline struct wait_state *find_state(struct task_struct *task)
{
	return bpf_map_lookup_elem(&wait_states, &(__u64){ (__u64)task });
}

/* Adds the task to `wait_states`. Does nothing if the task already has an entry. */
static __always_inline void add_state(struct task_struct *task, __u64 since, bool was_preempted)
{
	struct wait_state wait = { .since = since,
		                   .until_sample_ns = 1 + bpf_get_prandom_u32() % EXACT_WAIT_NS,
		                   .was_preempted = was_preempted,
		                   .was_stopped = is_stopped(task) };
	int error = bpf_map_update_elem(&wait_states, &(__u64){ (__u64)task }, &wait, BPF_NOEXIST);
	if (error && error != -EEXIST)
		count_failure(BPF_LOSS_WAITS, error, 1);
}

static __always_inline void remove_state(struct task_struct *task)
{
	bpf_map_delete_elem(&wait_states, &(__u64){ (__u64)task });
}

/* Returns when the unreported part of a wait began, but no earlier than the start of the recording. */
static __always_inline __u64 unreported_start_ns(__u64 since, __u64 recording_start_ns)
{
	__u64 since_ns = since & ~(SINCE_SPLIT | SINCE_ANNOUNCED);
	return since_ns > recording_start_ns ? since_ns : recording_start_ns;
}

/*
 * Returns the off-CPU time that a finished wait should stand for, or 0 if the wait should not be reported.
 *
 * Waits that are not reported exactly are sampled by time: on average, one sample for each EXACT_WAIT_NS spent in them,
 * with that weight. The distance between samples is random, so that sampling cannot fall into step with a periodic
 * pattern in the target. Totals are therefore unbiased.
 */
static __always_inline __u64 wait_weight_ns(struct wait_state *wait, __u64 duration_ns, __u64 now_ns)
{
	if (now_ns - wait->last_exact_report_ns >= EXACT_WAIT_NS) {
		wait->last_exact_report_ns = now_ns;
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

static __always_inline void fill_wait_record(struct stack_record *record, struct task_struct *task,
                                             struct wait_state *wait, __u64 duration_ns, __u64 now_ns)
{
	fill_header(&record->header, RECORD_WAIT, task, now_ns);
	struct wait_details *details = &record->wait;
	details->duration_ns = duration_ns;
	details->was_preempted = wait->was_preempted;
	details->was_stopped = wait->was_stopped;
	details->was_interrupted = has_signal_or_stop(task);
	details->waits_for_disk = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	read_system_call(&details->call, task);
	/*
	 * Only a wake-up makes a blocked thread runnable. So if the thread is runnable (state 0) or being woken, its
	 * latest wake-up belongs to this wait.
	 */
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

/*
 * Notes when a target thread leaves the CPU, and deletes a dead thread's state. This works from the moment of
 * attaching, before the recording starts, so that no wait is missed between adopt_waits() and the start.
 */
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
	wait->was_stopped = is_stopped(task);
	__u64 unfinished_since = __sync_lock_test_and_set(&wait->since, is_dead ? 0 : bpf_ktime_get_ns());
	/*
	 * If `since` still held a time, the end of the previous wait was missed. The kernel skips wait_end_by_kprobe()
	 * while a task on the same CPU is inside a system call on any BPF map.
	 */
	if (unfinished_since > SINCE_UNKNOWN && state.start_ns)
		count_loss(BPF_LOSS_WAITS, BPF_CAUSE_KERNEL_BUSY, 1);
	if (is_dead)
		remove_state(task);
	return 0;
}

/*
 * Runs in the waker, and notes who woke a target thread and when. It also sends the waker's stack as RECORD_WAKE, if
 * the waker is a target inside a futex call, and the wait has been split or has lasted at least EXACT_WAIT_NS.
 */
SEC("?tp_btf/sched_waking")
int BPF_PROG(wait_wake, struct task_struct *task)
{
	struct wait_state *wait = find_state(task);
	if (!wait)
		return 0;
	struct task_struct *waker = bpf_get_current_task_btf();
	__u64 since = wait->since, now_ns = bpf_ktime_get_ns();
	wait->woken_ns = now_ns;
	fill_identity(&wait->waker, waker);
	wait->waker_call = system_call_number(waker);
	wait->waker_is_target = is_recorded(waker);
	if (!since || !wait->waker_is_target || !is_futex_call(wait->waker_call) ||
	    (!(since & SINCE_SPLIT) && now_ns - unreported_start_ns(since, 0) < EXACT_WAIT_NS))
		return 0;

	struct stack_record record = { 0 };
	fill_header(&record.header, RECORD_WAKE, waker, now_ns);
	fill_identity(&record.woken, task);
	int error = send_stack(ctx, &record, waker, 0);
	if (error)
		count_failure(BPF_LOSS_WAITS, error, 1);
	return 0;
}

/* Runs in a thread that has just got the CPU back. Sends its wait with its stack, unless sampling skips the wait. */
static __always_inline int end_wait(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct wait_state *wait = find_state(task);
	if (!wait)
		return 0;
	__u64 since = __sync_lock_test_and_set(&wait->since, 0), recording_start_ns = state.start_ns;
	if (!since || !recording_start_ns)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(), start_ns = unreported_start_ns(since, recording_start_ns);
	__u64 weight_ns = wait_weight_ns(wait, now_ns - start_ns, now_ns);
	if (!weight_ns)
		return 0;

	struct stack_record record = { 0 };
	fill_wait_record(&record, task, wait, now_ns - start_ns, now_ns);
	record.wait.weight_ns = weight_ns;
	record.wait.is_split = since & SINCE_SPLIT || start_ns == recording_start_ns;
	hide_from_verifier(&record.wait, sizeof(record.wait));
	int error = send_stack(context, &record, task, WITH_KERNEL_FRAMES);
	if (error)
		count_failure(BPF_LOSS_WAITS, error, 1);
	return 0;
}

/* Used from Linux 6.16, which added this tracepoint. */
SEC("?tp_btf/sched_exit_tp")
int wait_end(void *context)
{
	return end_wait(context);
}

/* Used before Linux 6.16. The recorder attaches it to finish_task_switch(). */
SEC("?kprobe")
int wait_end_by_kprobe(void *context)
{
	return end_wait(context);
}

/*
 * The recorder runs this iterator before the recording starts. It adds a state for each target thread that left the CPU
 * before wait_begin() was attached.
 */
SEC("?iter/task")
int adopt_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || is_on_cpu(task) || !is_target(task) || task->flags & PF_EXITING)
		return 0;
	add_state(task, SINCE_UNKNOWN, task->__state == 0);
	/* The thread may have resumed, or even died, before its state was added. Undo the addition in that case. */
	struct wait_state *wait = find_state(task);
	if (BPF_CORE_READ(task, __state) & TASK_DEAD)
		remove_state(task);
	else if (wait && is_on_cpu(task))
		__sync_val_compare_and_swap(&wait->since, SINCE_UNKNOWN, 0);
	return 0;
}

/* The mode of visit_waits(). The recorder sets it before each run. */
__u32 splits_waits;

/*
 * The recorder runs this iterator to report the waits that are still in progress. It has two modes:
 *
 * If `splits_waits` is set, it sends the part of each wait up to now as RECORD_WAIT. The remainder is reported later,
 * as a separate wait.
 *
 * Otherwise, it sends RECORD_OPEN_WAIT once for each wait that has lasted OPEN_WAIT_NS. The whole wait is still
 * reported when it ends.
 *
 * The iterator outputs one byte for each record that it tries to send. The recorder reads a few bytes at a time and
 * drains the rings in between, so that the records do not overflow them.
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
	__u64 now_ns = bpf_ktime_get_ns(), duration_ns = now_ns - unreported_start_ns(claim.expected, state.start_ns);
	if ((!splits_waits && duration_ns < OPEN_WAIT_NS) || is_on_cpu(task))
		return 0;

	claim.next = splits_waits ? now_ns | SINCE_SPLIT : claim.expected | SINCE_ANNOUNCED;
	hide_from_verifier(&claim.expected, sizeof(claim.expected));
	hide_from_verifier(&claim.next, sizeof(claim.next));
	struct stack_record record = { 0 };
	fill_wait_record(&record, task, wait, duration_ns, now_ns);
	record.header.type = splits_waits ? RECORD_WAIT : RECORD_OPEN_WAIT;
	record.wait.weight_ns = duration_ns;
	record.wait.is_split = true;
	int error = send_stack(&claim, &record, task, WITH_KERNEL_FRAMES | OF_OTHER_TASK);
	/*
	 * A split that could not be sent counts as a lost wait, unless the thread has resumed and reports the wait
	 * itself. A failed announcement is not a loss, because the next run tries it again.
	 */
	if (error && splits_waits && commit_claim(&claim))
		count_failure(BPF_LOSS_WAITS, error, 1);
	bpf_seq_write(context->meta->seq, &record, 1);
	return 0;
}
