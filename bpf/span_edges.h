/* Sending the begins and ends of spans, so that none is paired wrongly after another was lost. */
#pragma once

#include "bpf/probe_records.h"
#include "bpf/thread_state.h"

/* What a thread keeps beside its open spans. */
struct span_book {
	__u64 lost_count;
	__u64 lost_ns;
	__u32 depth;
};

/*
 * Sends a record whose header, span and edge are filled in. If that fails, the thread's open spans are given up, and
 * their ends count as lost too. The next record that gets through tells of the gap.
 */
static __always_inline bool send_edge(struct span_book *book, struct span_record *record, __u64 size_bytes)
{
	record->lost_count = book->lost_count;
	record->lost_ns = book->lost_ns;
	if (emit_record(record, size_bytes)) {
		book->lost_count = 0;
		return true;
	}
	__u64 count = 1 + book->depth + (record->edge == EDGE_BEGIN && !record->async_id);
	if (!book->lost_count)
		book->lost_ns = record->header.time_ns;
	book->lost_count += count;
	book->depth = 0;
	count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_FULL_RING, count);
	return false;
}

/* Neither its begin nor its end is sent. */
static __always_inline void lose_whole_span(int error)
{
	count_failure(BPF_LOSS_SPAN_EVENTS, error, 2);
}
