/*
 * Span batches: what include/spperf.h keeps in a target's memory, in the two versions that docs/span-protocol.md
 * describes, and the record that carries it to the recorder.
 */
#pragma once

#include "bpf/records.h"

#define SPAN_RING_WORDS 4096U

/* In ticks of the target's clock: a thread that has not fired the probe for this long does so before it writes. */
#define SPAN_LEASE_TICKS (1U << 23)

/* Where a module's state has its enum span_module_start, in one byte. */
#define SPAN_MODULE_START_OFFSET 8

/* How many sites follow each other from that of the probe "ready_v1" or "ready_v2". */
#define SPAN_READY_SLOTS 64

/* The most words that version 2 sends directly: a thread's name, and the largest record. */
#define SPAN_DIRECT_WORD_LIMIT 256U

/* Set in a probe's cookie, beside the recorder's number for the file. */
#define SPAN_COOKIE_VERSION_2 (1ULL << 32)

enum span_module_start {
	SPAN_MODULE_STARTING,
	/* Whether a recorder was attached to it when its constructor let its code run. */
	SPAN_MODULE_STARTED_RECORDED,
	SPAN_MODULE_STARTED_UNRECORDED,
};

/* Between two cursors. */
#define SPAN_WORDS_BETWEEN(from, to) ((__u32)((to) - (from)))
#define SPAN_RECORDS_BETWEEN(from, to) ((__u32)(((to) - (from)) >> 32))

/* What comes before a thread's ring of words. */
struct span_buffer_head {
	__u64 claimed_at;
	__u64 handed_over;
	__u64 published;
	__u64 reserved;
	__u64 writing_since;
	/* Only in version 2. */
	__u64 abandoned_until;
	__u64 private_words[2];
};

enum span_batch_flag {
	/* The thread has ended, or replaced its program. */
	SPAN_BATCH_LAST = 1 << 0,
	/* The buffer could not be read, so nobody knows how much came after the previous batch. */
	SPAN_BATCH_UNREADABLE = 1 << 1,
	SPAN_BATCH_MODULE_STARTED_UNRECORDED = 1 << 2,
	SPAN_BATCH_VERSION_2 = 1 << 3,
	/* The words are from no buffer and have no times: they happened at the time of the batch. */
	SPAN_BATCH_DIRECT = 1 << 4,
	/* The process has switched its markers off, since nobody answered it. `question` is the switch. */
	SPAN_BATCH_SWITCHED_OFF = 1 << 5,
	/* With a question: the thread would be killed for reading the TSC, or might be for calling clock_gettime. */
	SPAN_BATCH_TSC_FORBIDDEN = 1 << 6,
	SPAN_BATCH_CLOCK_CALL_FILTERED = 1 << 7,
	/* The batch has no words because they could not be read, and not for lack of room. */
	SPAN_BATCH_WORDS_UNREADABLE = 1 << 8,
	/* The records just before the batch were given up by the thread itself. */
	SPAN_BATCH_AFTER_ABANDONED = 1 << 9,
	/* Direct records are being lost from here on. They are counted, and a later batch has `lost_before`. */
	SPAN_BATCH_LOSS_BEGINS = 1 << 10,
};

/* The words from `start` to `end` follow it, or none if there was no room for them. */
struct span_batch {
	struct record_header header;
	__u64 buffer_address;
	__u64 claimed_at;
	__u64 start;
	__u64 end;
	/* Records after `end` that were begun, but not published. */
	__u64 unpublished;
	/* The module whose probe fired, or 0; and the recorder's number for its file. */
	__u64 module_address;
	__u64 file_number;
	__u64 thread_start_ns;
	/* How far the thread's time namespace is ahead of the kernel's clock. */
	__s64 clock_offset_ns;
	/* The address of a mailbox that awaits an answer, or 0. */
	__u64 question;
	/* Direct records that were lost just before this batch. They have been counted. */
	__u64 lost_before;
	__u32 flags;
	__u32 word_count;
};

static inline void span_batch_set_cursors(struct span_batch *batch, const struct span_buffer_head *head)
{
	batch->start = head->handed_over;
	batch->end = head->published;
	batch->unpublished = SPAN_RECORDS_BETWEEN(head->published, head->reserved);
	if (batch->flags & SPAN_BATCH_VERSION_2 && head->abandoned_until == head->handed_over)
		batch->flags |= SPAN_BATCH_AFTER_ABANDONED;
}
