/*
 * Sends the begins and ends of spans to the recorder. It keeps track of those that are lost, so that no end is ever
 * paired with the wrong begin.
 */
#pragma once

#include "bpf/probe_records.h"
#include "bpf/thread_state.h"

/* The counters that each thread keeps beside its stack of open spans. */
struct span_counters {
	/* How many span events were lost since the thread's last record, and the time of the first of them. */
	__u64 lost_count;
	__u64 lost_ns;
	/* How many spans are open. */
	__u32 depth;
};

/*
 * Sends a record whose header, span and edge are filled in, and returns whether the ring had room. If it had none, the
 * thread's open spans are abandoned, and their ends count as lost too. The next record that gets through reports the
 * gap.
 */
static __always_inline bool send_edge(struct span_counters *counters, struct span_record *record, __u64 size_bytes)
{
	record->lost_count = counters->lost_count;
	record->lost_ns = counters->lost_ns;
	if (emit_record(record, size_bytes)) {
		counters->lost_count = 0;
		return true;
	}
	__u64 count = 1 + counters->depth + (record->edge == EDGE_BEGIN && !record->async_id);
	if (!counters->lost_count)
		counters->lost_ns = record->header.time_ns;
	counters->lost_count += count;
	counters->depth = 0;
	count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_FULL_RING, count);
	return false;
}

/* Counts the loss of a span for which neither the begin nor the end will be sent. */
static __always_inline void lose_whole_span(int error)
{
	count_failure(BPF_LOSS_SPAN_EVENTS, error, 2);
}

/* The members of the kernel's struct sched_entity that time_slice_ns() reads. libbpf ignores the suffix. */
struct sched_entity___slice {
	__u64 sum_exec_runtime;
	__u64 prev_sum_exec_runtime;
} __attribute__((preserve_access_index));

/*
 * At sched_switch, how long the thread has run since the scheduler last chose it. For a real-time thread the result is
 * too long.
 */
static __always_inline __u64 time_slice_ns(struct task_struct *task)
{
	struct sched_entity___slice *entity = (void *)&task->se;
	return BPF_CORE_READ(entity, sum_exec_runtime) - BPF_CORE_READ(entity, prev_sum_exec_runtime);
}

/*
 * At sched_switch, sends EDGE_FUNCTION_LEFT for an open span of the current thread. If the ring is full, it returns
 * false, and the caller tries again when the thread next leaves the CPU.
 */
static __always_inline bool report_function_left(struct task_struct *task, __u32 type, __u16 span, __u32 inner_count)
{
	struct span_record record = {
		.on_cpu_ns = time_slice_ns(task), .span = span, .edge = EDGE_FUNCTION_LEFT, .inner_count = inner_count
	};
	fill_header(&record.header, type, task, bpf_ktime_get_ns());
	return emit_record(&record, sizeof(record));
}
