/*
 * Finds out why a runnable thread got no CPU. Each CPU has a log of the threads that ran on it, and a log of the
 * cgroups that were throttled on it. After a long stay in a run queue, send_cpu_holder() reports from one of the two.
 */
#pragma once

#include "bpf/object_records.h"

/* The shortest time in a run queue whose reason is reported. */
#define HOLDER_WAIT_NS 500000

/*
 * Shorter runs are sampled: the run that brings their sum to this much is logged with the whole sum. Most context
 * switches therefore need neither the clock nor the thread's identity.
 */
#define LOGGED_RUN_NS 100000

#define CGROUP_DEPTH_LIMIT 32
#define THROTTLED_CPU_LIMIT 1024

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct hrtimer___holders {
	void *function;
};

struct rq___holders {
	__u64 clock;
	int cpu;
};

struct cfs_bandwidth___holders {
	__s64 period;
	struct hrtimer___holders period_timer;
	struct hrtimer___holders slack_timer;
	struct list_head throttled_cfs_rq;
};

struct task_group___holders {
	struct {
		struct cgroup *cgroup;
	} css;
	struct task_group___holders *parent;
};

struct cfs_rq___holders {
	struct rq___holders *rq;
	struct task_group___holders *tg;
	__u64 throttled_clock;
	struct list_head throttled_list;
};

struct task_struct___holders {
	struct {
		__u32 cpu;
	} thread_info;
	struct {
		struct cfs_rq___holders *cfs_rq;
	} se;
};

struct kernfs_node___holders {
	const char *name;
	/* Linux 6.15 renamed the first to the second. */
	struct kernfs_node___holders *parent;
	struct kernfs_node___holders *__parent;
};
#pragma clang attribute pop

static __always_inline struct cpu_state *state_of_cpu(__u32 cpu)
{
	return bpf_map_lookup_percpu_elem(&cpu_states, &(__u32){ 0 }, cpu);
}

/* Whether the kernel was built with CONFIG_CFS_BANDWIDTH. */
static __always_inline bool has_cpu_quotas(void)
{
	return bpf_core_field_exists(struct cfs_rq___holders, throttled_list);
}

/* Notes that a task other than the idle task leaves this CPU. */
static __always_inline void note_run(struct cpu_state *cpu, struct task_struct *task, bool is_followed)
{
	cpu->unlogged_ns += task->se.sum_exec_runtime - cpu->earlier_runtime_ns;
	if (cpu->unlogged_ns < LOGGED_RUN_NS)
		return;
	struct cpu_run *run = &cpu->runs[cpu->run_count % CPU_RUN_LIMIT];
	run->end_ns = cpu->switch_ns ?: bpf_ktime_get_ns();
	run->duration_ns = cpu->unlogged_ns;
	run->is_target = is_followed;
	fill_identity(&run->thread, task);
	cpu->unlogged_ns = 0;
	cpu->run_count++;
}

/* A thread that waits behind another is often taken over by a CPU that falls idle, and that CPU is not to blame. */
SEC("?tp_btf/sched_migrate_task")
int BPF_PROG(note_queue_move, struct task_struct *task)
{
	struct wait_state *wait = task->__state == 0 ? find_state(task) : 0;
	if (!wait || !wait->since)
		return 0;
	struct queue_moves *moves = &wait->moves;
	__u64 ready_ns = later_of(wait->since & ~(SINCE_SPLIT | SINCE_ANNOUNCED), wait->woken_ns);
	__u64 start_ns = later_of(ready_ns, moves->last_move_ns), now_ns = bpf_ktime_get_ns();
	moves->last_move_ns = now_ns;
	if (moves->end_ns > ready_ns && moves->end_ns - moves->start_ns > now_ns - start_ns)
		return 0;
	moves->start_ns = start_ns;
	moves->end_ns = now_ns;
	moves->cpu = ((struct task_struct___holders *)task)->thread_info.cpu;
	return 0;
}

struct throttled_walk {
	struct list_head *head;
	struct list_head *node;
	__u64 period_ns;
	__u64 now_ns;
};

/* A bpf_loop() callback that logs the throttling of a cgroup on the next CPU of the list. */
static long log_throttle(__attribute__((unused)) __u32 index, struct throttled_walk *walk)
{
	struct list_head *node = walk->node, *next = BPF_CORE_READ(node, next);
	if (!next || next == walk->head || next == node)
		return 1;
	walk->node = next;
	struct cfs_rq___holders *queue = CONTAINER_OF(next, struct cfs_rq___holders, throttled_list);
	struct cpu_state *cpu = state_of_cpu(BPF_CORE_READ(queue, rq, cpu));
	/* The kernel leaves the time 0 as long as the throttling has kept no task from running. */
	__u64 start_clock_ns = BPF_CORE_READ(queue, throttled_clock);
	if (!cpu || !start_clock_ns)
		return 0;
	struct throttle *throttle = &cpu->throttles[__sync_fetch_and_add(&cpu->throttle_count, 1) % THROTTLE_LIMIT];
	*throttle = (struct throttle){ (__u64)BPF_CORE_READ(queue, tg), start_clock_ns, walk->now_ns, walk->period_ns };
	return 0;
}

/*
 * Throttling has no tracepoint. But it is ended by one of two timers, and just before such a timer's callback runs, the
 * kernel's list still says on which CPUs the cgroup is throttled, and since when.
 */
SEC("?tp_btf/hrtimer_expire_entry")
int BPF_PROG(note_throttles, struct hrtimer___holders *timer)
{
	__u64 callback = (__u64)timer->function;
	bool is_period = callback == kernel_code[CODE_QUOTA_PERIOD_TIMER][0];
	if (!has_cpu_quotas() || (!is_period && callback != kernel_code[CODE_QUOTA_SLACK_TIMER][0]))
		return 0;
	struct cfs_bandwidth___holders *quota =
		is_period ? CONTAINER_OF(address_of(timer), struct cfs_bandwidth___holders, period_timer)
			  : CONTAINER_OF(address_of(timer), struct cfs_bandwidth___holders, slack_timer);
	struct list_head *head = &quota->throttled_cfs_rq;
	struct throttled_walk walk = { head, head, BPF_CORE_READ(quota, period), bpf_ktime_get_ns() };
	bpf_loop(THROTTLED_CPU_LIMIT, log_throttle, &walk, 0);
	return 0;
}

/* An interval that the current thread spent in the run queue of one CPU. */
struct queue_stay {
	__u64 start_ns;
	__u64 end_ns;
	__u64 cpu;
};

/* Returns for how much of the stay one entry of its CPU's log had `group` throttled. */
__noinline __u64 throttled_overlap_ns(const struct queue_stay *stay, __u32 index, __u64 group, __u64 clock_offset_ns)
{
	struct cpu_state *cpu = stay ? state_of_cpu(stay->cpu) : 0;
	if (!cpu)
		return 0;
	const struct throttle *throttle = &cpu->throttles[index % THROTTLE_LIMIT];
	if (throttle->group != group)
		return 0;
	/* Throttling that lasts for several periods is logged at the end of each. */
	__u64 start_ns = later_of(throttle->start_clock_ns + clock_offset_ns, throttle->end_ns - throttle->period_ns);
	__u64 end_ns = throttle->end_ns < stay->end_ns ? throttle->end_ns : stay->end_ns;
	start_ns = later_of(start_ns, stay->start_ns);
	return end_ns > start_ns ? end_ns - start_ns : 0;
}

struct cgroup_walk {
	struct object_record *record;
	struct kernfs_node___holders *node;
};

/* A bpf_loop() callback that appends the name of one cgroup, and moves on to its parent. */
static long append_cgroup_name(__attribute__((unused)) __u32 index, struct cgroup_walk *walk)
{
	struct kernfs_node___holders *node = walk->node;
	walk->node = bpf_core_field_exists(node->parent) ? BPF_CORE_READ(node, parent) : BPF_CORE_READ(node, __parent);
	if (walk->node)
		return !append_name(walk->record, BPF_CORE_READ(node, name));
	walk->record->kind = OBJECT_PATH;
	return 1;
}

/* Returns when the part of the stay begins that its CPU's log of throttling still covers. That is usually all of it. */
__noinline __u64 throttle_log_start_ns(const struct queue_stay *stay)
{
	struct cpu_state *cpu = stay ? state_of_cpu(stay->cpu) : 0;
	if (!cpu)
		return 0;
	/* Until the log is full, this entry is all zeros. */
	const struct throttle *oldest = &cpu->throttles[cpu->throttle_count % THROTTLE_LIMIT];
	__u64 start_ns = oldest->end_ns - oldest->period_ns;
	return start_ns > stay->start_ns && start_ns < stay->end_ns ? start_ns : stay->start_ns;
}

/* Returns the current thread's cgroup, or an ancestor, that was throttled for most of the stay. Otherwise returns 0. */
static __always_inline struct task_group___holders *find_throttled_group(const struct queue_stay *stay, __u64 now_ns)
{
	struct cfs_rq___holders *queue =
		BPF_CORE_READ((struct task_struct___holders *)bpf_get_current_task(), se.cfs_rq);
	/* The scheduler has just updated its clock, for the switch to this thread. */
	__u64 clock_offset_ns = now_ns - BPF_CORE_READ(queue, rq, clock);
	struct task_group___holders *group = BPF_CORE_READ(queue, tg);
	for (int level = 0; level < CGROUP_DEPTH_LIMIT && group; level++) {
		__u64 throttled_ns = 0;
		for (int i = 0; i < THROTTLE_LIMIT; i++)
			throttled_ns += throttled_overlap_ns(stay, i, (__u64)group, clock_offset_ns);
		if (throttled_ns > (stay->end_ns - stay->start_ns) / 2)
			return group;
		group = BPF_CORE_READ(group, parent);
	}
	return 0;
}

/* Sends RECORD_THROTTLE and returns true, if a quota was the reason for the stay. */
__noinline int send_throttle(const struct record_header *wait, const struct queue_stay *stay)
{
	if (!has_cpu_quotas() || !wait || !stay)
		return false;
	struct task_group___holders *group = find_throttled_group(stay, wait->time_ns);
	if (!group)
		return false;
	struct cgroup_walk walk = { .node = (void *)BPF_CORE_READ(group, css.cgroup, kn) };
	struct object_record *record = walk.record = reserve_object(wait, RECORD_THROTTLE);
	if (record) {
		bpf_loop(PATH_STEP_LIMIT, append_cgroup_name, &walk, 0);
		bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	}
	return true;
}

/* Describes the task that has another CPU now, unless that is the idle task. It got the CPU after the last logged run.
 */
static __always_inline void fill_current_run(struct cpu_run *run, const struct cpu_state *cpu, __u64 now_ns)
{
	struct task_struct *task = (void *)cpu->running_task;
	__u64 start_ns = cpu->runs[(cpu->run_count - 1) % CPU_RUN_LIMIT].end_ns;
	if (!BPF_CORE_READ(task, pid) || start_ns > now_ns)
		return;
	run->end_ns = now_ns;
	run->duration_ns = now_ns - start_ns;
	run->thread.start_time = BPF_CORE_READ(task, start_time) + BPF_CORE_READ(task, self_exec_id);
	run->thread.pid = id_in_recorder_namespace(BPF_CORE_READ(task, group_leader, thread_pid));
	run->thread.tid = id_in_recorder_namespace(BPF_CORE_READ(task, thread_pid));
	bpf_core_read_str(run->thread.name, sizeof(run->thread.name), &task->comm);
	run->is_target = is_target_with_id(task, run->thread.pid);
}

/* Sends the log of the stay's CPU as RECORD_CPU_RUNS. As in reserve_object(), a full ring is not counted. */
__noinline int send_cpu_runs(const struct record_header *wait, const struct queue_stay *stay)
{
	if (!wait || !stay)
		return 0;
	struct cpu_state *cpu = state_of_cpu(stay->cpu);
	void *ring = current_ring();
	if (!cpu || !ring)
		return 0;
	struct cpu_runs_record *record = bpf_ringbuf_reserve(ring, sizeof(*record), 0);
	if (!record)
		return 0;
	record->header = *wait;
	record->header.type = RECORD_CPU_RUNS;
	record->start_ns = stay->start_ns;
	record->end_ns = stay->end_ns;
	/* Another CPU may overwrite its oldest entry during the copy, so that entry is not used. */
	struct cpu_run *oldest = &record->runs[cpu->run_count % CPU_RUN_LIMIT];
	bpf_probe_read_kernel(record->runs, sizeof(record->runs), cpu->runs);
	oldest->duration_ns = 0;
	if (stay->cpu != wait->cpu)
		fill_current_run(oldest, cpu, wait->time_ns);
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

/* Says why the current thread got no CPU in the wait that `record` describes, if that was long enough to matter. */
__noinline int send_cpu_holder(const struct stack_record *record, const struct queue_moves *moves)
{
	if (!record || !moves)
		return 0;
	const struct wait_details *wait = &record->wait;
	__u64 runnable_ns =
		wait->was_preempted || wait->runnable_ns > wait->duration_ns ? wait->duration_ns : wait->runnable_ns;
	if (runnable_ns < HOLDER_WAIT_NS)
		return 0;
	__u64 now_ns = record->header.time_ns, ready_ns = now_ns - runnable_ns;
	struct queue_stay stay = { later_of(ready_ns, moves->last_move_ns), now_ns, record->header.cpu };
	__u64 earlier_start_ns = later_of(ready_ns, moves->start_ns);
	if (moves->end_ns > ready_ns && (__s64)(moves->end_ns - earlier_start_ns) > (__s64)(now_ns - stay.start_ns))
		stay = (struct queue_stay){ earlier_start_ns, moves->end_ns, moves->cpu };
	/* The stay is shortened in place, because the BPF stack has no room for a copy. */
	__u64 whole_start_ns = stay.start_ns;
	stay.start_ns = throttle_log_start_ns(&stay);
	if (send_throttle(&record->header, &stay))
		return 0;
	stay.start_ns = whole_start_ns;
	send_cpu_runs(&record->header, &stay);
	return 0;
}
