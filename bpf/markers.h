/*
 * The layouts of both versions of the span protocol, which docs/span-protocol.md describes: the data that
 * include/spperf.h keeps in a target's memory, and the batch, in which BPF sends a thread's markers to the recorder.
 *
 * Each marker writes a record into a buffer of its thread. The thread hands its records over by firing a USDT probe,
 * whose BPF program copies them into a batch. A module is an executable or library with markers. A mailbox is a word of
 * the target's memory in which the recorder writes an answer, such as which clock a thread may read.
 */
#pragma once

#include "bpf/records.h"

/* The size of the ring in a thread's buffer, in 64-bit words. */
#define SPAN_RING_WORDS 4096U

/*
 * A thread may write records without firing the probe for at most this many ticks of its clock. That period is called a
 * lease. Once it has expired, the thread fires the probe before it writes its next record.
 */
#define SPAN_LEASE_TICKS (1U << 23)

/* The offset of the byte in a module's state that holds its enum span_module_start. */
#define SPAN_MODULE_START_OFFSET 8

/*
 * How many no-op instructions start at the probe "ready_v1" or "ready_v2". Each is a slot, on which one recorder puts a
 * breakpoint to show the module that it is attached.
 */
#define SPAN_READY_SLOTS 64

/* The most words that a thread sends directly in version 2. That is room for its name and the largest record. */
#define SPAN_DIRECT_WORD_LIMIT 256U

/* A flag in a probe's cookie. The low 32 bits of the cookie are the recorder's number for the file. */
#define SPAN_COOKIE_VERSION_2 (1ULL << 32)

enum span_module_start {
	/* The module's constructor has not finished. */
	SPAN_MODULE_STARTING,
	/*
	 * The constructor has finished. It can wait for a recorder to attach, so that no marker is missed. These two
	 * values say whether the recorders that it waited for had attached by then.
	 */
	SPAN_MODULE_STARTED_RECORDED,
	SPAN_MODULE_STARTED_UNRECORDED,
};

/*
 * The distance between two cursors. A cursor is a position in a thread's stream of records. It counts records in its
 * upper 32 bits, and words in its lower 32.
 */
#define SPAN_WORDS_BETWEEN(from, to) ((__u32)((to) - (from)))
#define SPAN_RECORDS_BETWEEN(from, to) ((__u32)(((to) - (from)) >> 32))

/* The start of a thread's buffer. The ring of words follows it. It mirrors struct spperf_v2_buffer in spperf.h. */
struct span_buffer_head {
	__u64 claimed_at;
	/*
	 * Three cursors. The records before `handed_over` were handed over by firing the probe, those before
	 * `published` are completely written, and those before `reserved` have been begun.
	 */
	__u64 handed_over;
	__u64 published;
	__u64 reserved;
	__u64 writing_since;
	/* Only in version 2: the cursor to which the thread last skipped when it abandoned half-written records. */
	__u64 abandoned_until;
	__u64 private_words[2];
};

enum span_batch_flag {
	/* The thread has ended, or replaced its program. */
	SPAN_BATCH_LAST = 1 << 0,
	/* The thread's buffer could not be read, so it is unknown how many records came after the previous batch. */
	SPAN_BATCH_UNREADABLE = 1 << 1,
	/* The module that fired the probe is in the state SPAN_MODULE_STARTED_UNRECORDED. */
	SPAN_BATCH_MODULE_STARTED_UNRECORDED = 1 << 2,
	SPAN_BATCH_VERSION_2 = 1 << 3,
	/*
	 * The thread sent the words directly, without a buffer. They have no times of their own, and take that of the
	 * batch.
	 */
	SPAN_BATCH_DIRECT = 1 << 4,
	/*
	 * The process has switched its markers off, since no recorder answered it. The batch's `question` is the
	 * address of the mailbox that switches them on again.
	 */
	SPAN_BATCH_SWITCHED_OFF = 1 << 5,
	/*
	 * These two are set only in a batch whose `question` is not 0. The first says that the thread would be killed
	 * for reading the TSC, and the second that its seccomp filter might kill it for calling clock_gettime().
	 */
	SPAN_BATCH_TSC_FORBIDDEN = 1 << 6,
	SPAN_BATCH_CLOCK_CALL_FILTERED = 1 << 7,
	/* The batch has no words because they could not be read, and not for lack of room. */
	SPAN_BATCH_WORDS_UNREADABLE = 1 << 8,
	/* The thread itself abandoned the records just before this batch, since one of them was never finished. */
	SPAN_BATCH_AFTER_ABANDONED = 1 << 9,
	/*
	 * The recorder's ring has begun to lose this thread's direct records. They are counted, and a later batch has
	 * `lost_before` set.
	 */
	SPAN_BATCH_LOSS_BEGINS = 1 << 10,
};

/*
 * One batch of a thread's records. The words between the cursors `start` and `end` follow this struct in the ring,
 * unless there was no room for them or they could not be read; `word_count` is then 0.
 */
struct span_batch {
	struct record_header header;
	/* The address of the thread's buffer, and a nonzero number that differs for each thread that uses it. */
	__u64 buffer_address;
	__u64 claimed_at;
	__u64 start;
	__u64 end;
	/* How many records after `end` the thread has begun but not yet published. */
	__u64 unpublished;
	/*
	 * The address of the state of the module whose probe fired, or 0; and the recorder's number for that module's
	 * file.
	 */
	__u64 module_address;
	__u64 file_number;
	__u64 thread_start_ns;
	/* How far the thread's time namespace is ahead of the kernel's clock. */
	__s64 clock_offset_ns;
	/* The address of a mailbox in which the target expects the recorder's answer, or 0. */
	__u64 question;
	/* How many direct records were lost just before this batch. They have already been counted as losses. */
	__u64 lost_before;
	/* Bits of enum span_batch_flag. */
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
