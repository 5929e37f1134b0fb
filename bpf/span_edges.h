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
