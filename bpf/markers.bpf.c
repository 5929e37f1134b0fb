/*
 * Copies span batches out of the targets: when a thread fires its probe, and when it ends. All batches go through one
 * ring, so those of a thread stay in order. The recorder finds gaps and repeats from their cursors.
 */
#include "bpf/markers.h"
#include "bpf/common.h"

#define THREAD_LIMIT 65536
#define WAKEUP_BYTES (1 << 20)
/* Kept free of words, for the batches that the recorder must hear of even under overload. */
#define HEADROOM_BYTES (1 << 20)
#define BPF_RB_RING_SIZE 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct timens_offsets {
	struct timespec64 monotonic;
};

struct time_namespace {
	struct timens_offsets offsets;
};

struct nsproxy {
	struct time_namespace *time_ns;
};

struct task_struct___namespaces {
	struct nsproxy *nsproxy;
};
#pragma clang attribute pop

/* Empty until a target has markers. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct ring);
} span_ring SEC(".maps");

/* By the address of a task: the last batch that the recorder was told of. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, THREAD_LIMIT);
	__type(key, __u64);
	__type(value, struct span_batch);
} span_threads SEC(".maps");

/* A thread that is not in that map hands over its full buffers, but nothing fetches its last one. */
__u32 has_unlisted_span_threads;

static __always_inline __s64 clock_offset_ns(struct task_struct___namespaces *task)
{
	if (!bpf_core_field_exists(struct nsproxy, time_ns) || !bpf_core_type_exists(struct time_namespace))
		return 0;
	struct time_namespace *namespace = BPF_CORE_READ(task, nsproxy, time_ns);
	return BPF_CORE_READ(namespace, offsets.monotonic.tv_sec) * 1000000000 +
	       BPF_CORE_READ(namespace, offsets.monotonic.tv_nsec);
}

static __always_inline bool read_cursors(struct span_batch *batch)
{
	struct span_buffer_head head;
	if (bpf_probe_read_user(&head, sizeof(head), (void *)batch->buffer_address) || !head.claimed_at ||
	    (batch->claimed_at && head.claimed_at != batch->claimed_at))
		return false;
	batch->claimed_at = head.claimed_at;
	batch->start = head.handed_over;
	batch->end = head.published;
	batch->unpublished = SPAN_RECORDS_BETWEEN(head.published, head.reserved);
	return true;
}

/* The lesser of the two, in a way that the compiler cannot fold away, so that the verifier sees the bound. */
static __always_inline __u64 at_most(__u64 value, const __u64 limit)
{
	__asm__ volatile("if %0 <= %1 goto +1\n%0 = %1" : "+r"(value) : "r"(limit));
	return value;
}

static __always_inline bool copy_words(__u64 *to, const struct span_batch *batch, __u64 cursor, __u64 count,
                                       __u64 limit)
{
	__u64 address = batch->buffer_address + sizeof(struct span_buffer_head) + 8 * (cursor % SPAN_RING_WORDS);
	return bpf_probe_read_user(to, 8 * at_most(count, limit), (void *)address) == 0;
}

/*
 * Sends at most `chunks * chunk_words`. A reservation has a constant size, and the words may wrap around the end of
 * the thread's ring; so they are copied in aligned chunks, which cannot wrap, and whose bounds the verifier can follow.
 */
static __always_inline bool send_words(void *ring, const struct span_batch *batch, __u64 chunk_words, __u64 chunks,
                                       __u64 flags)
{
	struct span_batch *record = bpf_ringbuf_reserve(ring, sizeof(*batch) + 8 * chunk_words * (chunks + 1), 0);
	if (!record)
		return false;
	*record = *batch;
	__u64 *to = (__u64 *)(record + 1), count = batch->word_count;
	__u64 lead = -batch->start & (chunk_words - 1);
	bool copied = copy_words(to, batch, batch->start, count < lead ? count : lead, chunk_words);
	for (__u64 i = 0; i < chunks && copied; i++) {
		__u64 done = lead + i * chunk_words;
		if (done >= count)
			break;
		copied = copy_words(to + at_most(done, chunks * chunk_words), batch, batch->start + done, count - done,
		                    chunk_words);
	}
	if (copied)
		bpf_ringbuf_submit(record, flags);
	else
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	return copied;
}

/* If the words do not fit, an `essential` batch goes without them. Global, so that it is verified only once. */
__noinline int send_span_batch(struct span_batch *batch, int essential)
{
	__u32 zero = 0;
	void *ring = bpf_map_lookup_elem(&span_ring, &zero);
	if (!ring || !batch)
		return false;
	__u64 used_bytes = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	/* A wake-up costs the target an interrupt: only the batches that cross the mark pay for one. */
	__u64 flags = used_bytes - WAKEUP_BYTES < 8 * 2 * SPAN_RING_WORDS ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	__u32 count = batch->word_count = SPAN_WORDS_BETWEEN(batch->start, batch->end);

	if (used_bytes + HEADROOM_BYTES < bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) && count <= SPAN_RING_WORDS) {
		bool sent = count <= 32     ? send_words(ring, batch, 16, 2, flags)
		            : count <= 256  ? send_words(ring, batch, 64, 4, flags)
		            : count <= 1024 ? send_words(ring, batch, 256, 4, flags)
		            : count <= 2816 ? send_words(ring, batch, 256, 11, flags)
		                            : send_words(ring, batch, 512, 8, flags);
		if (sent)
			return true;
	}
	batch->word_count = 0;
	return essential && bpf_ringbuf_output(ring, batch, sizeof(*batch), flags) == 0;
}

/* Counts what the recorder cannot, since it will never hear of it. */
static __always_inline void count_untold(__u64 from, __u64 to)
{
	if (state.start_ns && (__s64)(to - from) > 0)
		count_loss(BPF_LOSS_SPAN_EVENTS, BPF_CAUSE_FULL_RING, SPAN_RECORDS_BETWEEN(from, to));
}

/* Sends what the thread has written since `batch`, its previous one, which this overwrites. */
static __always_inline void send_rest(struct span_batch *batch, __u32 flags)
{
	__u64 told = batch->end;
	batch->header.time_ns = bpf_ktime_get_ns();
	batch->module_address = 0;
	batch->flags = flags;
	if (!read_cursors(batch)) {
		batch->start = batch->end;
		batch->flags |= SPAN_BATCH_UNREADABLE;
	}
	if (!send_span_batch(batch, true))
		count_untold(told, batch->end);
}

static __always_inline void describe_module(struct span_batch *batch, __u64 address, __u64 file_number)
{
	__u8 start = 0;
	bpf_probe_read_user(&start, 1, (void *)(address + SPAN_MODULE_START_OFFSET));
	batch->module_address = address;
	batch->file_number = file_number;
	batch->flags = start == SPAN_MODULE_STARTED_UNRECORDED ? SPAN_BATCH_MODULE_STARTED_UNRECORDED : 0;
}

UPROBE_PROGRAM("?uprobe", take_span_batch)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_target(task))
		return 0;
#ifdef __TARGET_ARCH_x86
	__u64 buffer_address = registers->di, module_address = registers->si;
#else
	__u64 buffer_address = registers->regs[0], module_address = registers->regs[1];
#endif
	struct span_batch batch = { .buffer_address = buffer_address };
	if (!buffer_address) {
		/* The thread could not map a buffer, and fires the probe for each event that it drops. */
		count_untold(0, 1ULL << 32);
		return 0;
	}
	if (!read_cursors(&batch))
		return 0;

	__u64 key = (__u64)task;
	struct span_batch *previous = bpf_map_lookup_elem(&span_threads, &key);
	bool is_first = !previous || previous->claimed_at != batch.claimed_at;
	if (previous && is_first)
		send_rest(previous, 0);

	fill_header(&batch.header, RECORD_TYPE(SOURCE_MARKERS, 0), task, bpf_ktime_get_ns());
	describe_module(&batch, module_address, bpf_get_attach_cookie(registers));
	batch.thread_start_ns = task->start_time;
	batch.clock_offset_ns = clock_offset_ns((void *)task);
	if (!send_span_batch(&batch, is_first || previous->module_address != module_address)) {
		if (is_first)
			count_untold(batch.start, batch.end);
	} else if (previous) {
		*previous = batch;
	} else if (bpf_map_update_elem(&span_threads, &key, &batch, BPF_ANY)) {
		has_unlisted_span_threads = true;
	}
	return 0;
}

static __always_inline int end_thread(void)
{
	__u64 key = bpf_get_current_task();
	struct span_batch *previous = bpf_map_lookup_elem(&span_threads, &key);
	if (previous) {
		send_rest(previous, SPAN_BATCH_LAST);
		bpf_map_delete_elem(&span_threads, &key);
	}
	return 0;
}

/*
 * The last batch must be read before the kernel drops the thread's memory. Newer kernels have tracepoints that early,
 * and older ones take a kprobe. Whichever comes first does the work; one that comes too late reports that.
 */
SEC("?raw_tp")
int end_spans_at_tracepoint(__attribute__((unused)) void *context)
{
	return end_thread();
}

SEC("?kprobe")
int end_spans_at_kprobe(__attribute__((unused)) void *context)
{
	return end_thread();
}
