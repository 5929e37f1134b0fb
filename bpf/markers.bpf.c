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

#ifdef __TARGET_ARCH_x86
#define SYSTEM_CALL_CLOCK_GETTIME 228
#else
#define SYSTEM_CALL_CLOCK_GETTIME 113
#endif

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

struct action_cache {
	/* A bit for each system call that the filter allows whatever its arguments. */
	unsigned long allow_native[8];
};

struct seccomp_filter {
	struct action_cache cache;
};

struct seccomp___markers {
	int mode;
	struct seccomp_filter *filter;
};

struct thread_info___markers {
	unsigned long flags;
};

struct task_struct___markers {
	struct thread_info___markers thread_info;
	struct task_struct *real_parent;
	void *vfork_done;
	struct nsproxy *nsproxy;
	struct seccomp___markers seccomp;
};
#pragma clang attribute pop

/* Empty until a target has markers. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct ring);
} span_ring SEC(".maps");

/*
 * By the address of a task, plus 1 for version 2: the last batch from the thread's buffer that the recorder was told
 * of, or its first direct one. `question` and `lost_before` follow the thread's direct batches.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, THREAD_LIMIT);
	__type(key, __u64);
	__type(value, struct span_batch);
} span_threads SEC(".maps");

/* A thread that is not in that map hands over its full buffers, but nothing fetches its last one. */
__u32 has_unlisted_span_threads;

/* The flag of a thread that may not read the TSC, which differs between kernels. The recorder finds it by trying. */
__u32 tsc_forbidden_flag;

SEC("?raw_tp")
int read_thread_flags(__attribute__((unused)) void *context)
{
	return BPF_CORE_READ((struct task_struct___markers *)bpf_get_current_task(), thread_info.flags);
}

static __always_inline __u32 forbidden_clocks(struct task_struct___markers *task)
{
	__u32 flags = BPF_CORE_READ(task, thread_info.flags) & tsc_forbidden_flag ? SPAN_BATCH_TSC_FORBIDDEN : 0;
	if (!bpf_core_field_exists(task->seccomp.mode) || !BPF_CORE_READ(task, seccomp.mode))
		return flags;
	__u64 allowed = 0;
	if (bpf_core_field_exists(struct seccomp_filter, cache))
		allowed = BPF_CORE_READ(task, seccomp.filter, cache.allow_native[SYSTEM_CALL_CLOCK_GETTIME / 64]);
	return allowed >> SYSTEM_CALL_CLOCK_GETTIME % 64 & 1 ? flags : flags | SPAN_BATCH_CLOCK_CALL_FILTERED;
}

static __always_inline __s64 clock_offset_ns(struct task_struct___markers *task)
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
	span_batch_set_cursors(batch, &head);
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

enum outcome {
	SENT,
	NO_ROOM,
	UNREADABLE,
};

static __always_inline enum outcome finish_record(struct span_batch *record, bool is_whole, __u64 flags)
{
	if (is_whole)
		bpf_ringbuf_submit(record, flags);
	else
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	return is_whole ? SENT : UNREADABLE;
}

/*
 * Sends at most `chunks * chunk_words`. A reservation has a constant size, and the words may wrap around the end of
 * the thread's ring; so they are copied in aligned chunks, which cannot wrap, and whose bounds the verifier can follow.
 */
static __always_inline enum outcome send_words(void *ring, const struct span_batch *batch, __u64 chunk_words,
                                               __u64 chunks, __u64 flags)
{
	struct span_batch *record = bpf_ringbuf_reserve(ring, sizeof(*batch) + 8 * chunk_words * (chunks + 1), 0);
	if (!record)
		return NO_ROOM;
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
	return finish_record(record, copied, flags);
}

/* Direct words lie in one piece. They are many and short, so their reservations are tight. */
static __always_inline enum outcome send_piece(void *ring, const struct span_batch *batch, __u64 limit_words,
                                               __u64 flags)
{
	struct span_batch *record = bpf_ringbuf_reserve(ring, sizeof(*batch) + 8 * limit_words, 0);
	if (!record)
		return NO_ROOM;
	*record = *batch;
	return finish_record(record, copy_words((__u64 *)(record + 1), batch, 0, batch->word_count, limit_words),
	                     flags);
}

static __always_inline enum outcome send_with_words(void *ring, const struct span_batch *batch, __u64 flags)
{
	__u32 count = batch->word_count;
	if (batch->flags & SPAN_BATCH_DIRECT && count <= 16)
		return count <= 3   ? send_piece(ring, batch, 3, flags)
		       : count <= 8 ? send_piece(ring, batch, 8, flags)
		                    : send_piece(ring, batch, 16, flags);
	return count <= 32     ? send_words(ring, batch, 16, 2, flags)
	       : count <= 256  ? send_words(ring, batch, 64, 4, flags)
	       : count <= 1024 ? send_words(ring, batch, 256, 4, flags)
	       : count <= 2816 ? send_words(ring, batch, 256, 11, flags)
	                       : send_words(ring, batch, 512, 8, flags);
}

enum send_option {
	/* If the words cannot be sent, the batch goes without them. */
	IS_ESSENTIAL = 1 << 0,
	WAKES_RECORDER = 1 << 1,
};

/* Returns an enum outcome. Global, so that it is verified only once. */
__noinline int send_span_batch(struct span_batch *batch, int options)
{
	__u32 zero = 0;
	void *ring = bpf_map_lookup_elem(&span_ring, &zero);
	if (!ring || !batch)
		return NO_ROOM;
	__u64 used_bytes = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	/* A wake-up costs the target an interrupt: only questions and the batches that cross the mark pay for one. */
	bool wakes = options & WAKES_RECORDER || used_bytes - WAKEUP_BYTES < 8 * 2 * SPAN_RING_WORDS;
	__u64 flags = wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	__u32 count = batch->word_count = SPAN_WORDS_BETWEEN(batch->start, batch->end);

	enum outcome outcome = count <= SPAN_RING_WORDS ? NO_ROOM : UNREADABLE;
	if (used_bytes + HEADROOM_BYTES < bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) && count <= SPAN_RING_WORDS)
		outcome = send_with_words(ring, batch, flags);
	/* The recorder learns from a batch without words that the words were unreadable, and not short of room. */
	if (outcome == SENT ||
	    !(options & IS_ESSENTIAL || (outcome == UNREADABLE && !(batch->flags & SPAN_BATCH_DIRECT))))
		return outcome;
	__u32 own_flags = batch->flags;
	batch->flags |= outcome == UNREADABLE ? SPAN_BATCH_WORDS_UNREADABLE : 0;
	batch->word_count = 0;
	long failure = bpf_ringbuf_output(ring, batch, sizeof(*batch), flags);
	batch->flags = own_flags;
	return failure ? NO_ROOM : SENT;
}

/* Counts what the recorder cannot, since it will never hear of it. */
static __always_inline void count_untold(enum bpf_loss_cause cause, __u64 count)
{
	if (state.start_ns)
		count_loss(BPF_LOSS_SPAN_EVENTS, cause, count);
}

static __always_inline void count_untold_between(__u64 from, __u64 to)
{
	if ((__s64)(to - from) > 0)
		count_untold(BPF_CAUSE_FULL_RING, SPAN_RECORDS_BETWEEN(from, to));
}

/* Sends what the thread has written since `batch`, its previous one, which this overwrites. */
static __always_inline void send_rest(struct span_batch *batch, __u32 flags)
{
	__u64 told = batch->end;
	batch->header.time_ns = bpf_ktime_get_ns();
	batch->module_address = batch->question = 0;
	batch->flags = flags | (batch->flags & (SPAN_BATCH_VERSION_2 | SPAN_BATCH_DIRECT));
	if (batch->flags & SPAN_BATCH_DIRECT) {
		told = batch->end = 0;
	} else if (!read_cursors(batch)) {
		batch->start = batch->end;
		batch->flags |= SPAN_BATCH_UNREADABLE;
	}
	if (send_span_batch(batch, IS_ESSENTIAL) != SENT)
		count_untold_between(told, batch->end);
}

static __always_inline void describe(struct span_batch *batch, struct task_struct *task, __u64 module_address,
                                     __u64 cookie)
{
	fill_header(&batch->header, RECORD_TYPE(SOURCE_MARKERS, 0), task, bpf_ktime_get_ns());
	__u8 start = 0;
	bpf_probe_read_user(&start, 1, (void *)(module_address + SPAN_MODULE_START_OFFSET));
	batch->module_address = module_address;
	batch->file_number = (__u32)cookie;
	batch->thread_start_ns = task->start_time;
	batch->clock_offset_ns = clock_offset_ns((void *)task);
	batch->flags = (start == SPAN_MODULE_STARTED_UNRECORDED ? SPAN_BATCH_MODULE_STARTED_UNRECORDED : 0) |
	               (cookie & SPAN_COOKIE_VERSION_2 ? SPAN_BATCH_VERSION_2 : 0);
}

static __always_inline void remember(__u64 key, const struct span_batch *batch)
{
	if (store_entry(&span_threads, &key, batch))
		has_unlisted_span_threads = true;
}

static __always_inline void take_buffer(struct span_batch *batch, __u64 key, struct span_batch *previous)
{
	if (!read_cursors(batch))
		return;
	bool is_first = !previous || previous->claimed_at != batch->claimed_at;
	if (previous && is_first && previous->claimed_at)
		send_rest(previous, 0);
	bool is_essential = is_first || previous->module_address != batch->module_address;
	if (send_span_batch(batch, is_essential ? IS_ESSENTIAL : 0) != SENT) {
		if (is_first)
			count_untold_between(batch->start, batch->end);
		return;
	}
	batch->lost_before = 0;
	if (previous)
		*previous = *batch;
	else
		remember(key, batch);
}

/* `words` is 0 for a report of `count` dropped records, and for the news that the markers were switched off. */
static __always_inline void take_direct(struct span_batch *batch, __u64 key, struct span_batch *previous, __u64 words,
                                        __u64 count)
{
	batch->flags |= SPAN_BATCH_DIRECT;
	if (!words) {
		count_untold(BPF_CAUSE_TARGET_BUFFER, count);
		batch->flags |= batch->question ? SPAN_BATCH_SWITCHED_OFF : 0;
	} else if (count <= SPAN_DIRECT_WORD_LIMIT) {
		batch->buffer_address = words - sizeof(struct span_buffer_head);
		batch->end = count;
	}
	if (batch->question)
		batch->flags |= forbidden_clocks((void *)bpf_get_current_task());
	bool is_new_question = batch->question && !(previous && previous->question == batch->question);
	enum outcome outcome =
		send_span_batch(batch, (words ? 0 : IS_ESSENTIAL) | (is_new_question ? WAKES_RECORDER : 0));
	if (outcome == SENT) {
		batch->lost_before = 0;
	} else {
		count_untold(outcome == NO_ROOM ? BPF_CAUSE_FULL_RING : BPF_CAUSE_TARGET_BUFFER, 1);
		/* The thread may never get another batch through, and its open spans must not seem to go on. */
		if (!batch->lost_before) {
			batch->flags |= SPAN_BATCH_LOSS_BEGINS;
			batch->end = 0;
			send_span_batch(batch, IS_ESSENTIAL);
		}
		batch->lost_before++;
	}
	batch->buffer_address = 0;
	if (previous) {
		previous->lost_before = batch->lost_before;
		previous->question = batch->question;
	} else {
		remember(key, batch);
	}
}

/* A child of vfork writes to the buffer of the thread that waits for it, so its markers count as that thread's. */
static __always_inline struct task_struct *marking_thread(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_struct___markers *child = (void *)task;
	if (!child->vfork_done)
		return task;
	struct task_struct *parent = child->real_parent;
	return parent->mm == task->mm ? parent : task;
}

UPROBE_PROGRAM("?uprobe", take_span_batch)
{
	struct task_struct *task = marking_thread();
	if (!is_target(task))
		return 0;
#ifdef __TARGET_ARCH_x86
	__u64 records = registers->di, module_address = registers->si, count = registers->dx, question = registers->cx;
#else
	__u64 records = registers->regs[0], module_address = registers->regs[1], count = registers->regs[2],
	      question = registers->regs[3];
#endif
	struct span_batch batch = { 0 };
	describe(&batch, task, module_address, bpf_get_attach_cookie(registers));
	bool is_version_2 = batch.flags & SPAN_BATCH_VERSION_2;
	__u64 key = (__u64)task + is_version_2;
	struct span_batch *previous = bpf_map_lookup_elem(&span_threads, &key);
	/* An earlier thread's entry, if the kernel skipped the program at that thread's end. */
	if (previous && previous->header.thread.start_time != batch.header.thread.start_time)
		previous = 0;
	if (previous)
		batch.lost_before = previous->lost_before;

	if (is_version_2 && (count || !records)) {
		batch.question = question;
		take_direct(&batch, key, previous, records, count);
	} else if (records) {
		batch.buffer_address = records;
		take_buffer(&batch, key, previous);
	} else {
		/* The thread could not map a buffer, and fires the probe for each event that it drops. */
		count_untold(BPF_CAUSE_TARGET_BUFFER, 1);
	}
	return 0;
}

static __always_inline int end_thread(void)
{
	for (int is_version_2 = 0; is_version_2 <= 1; is_version_2++) {
		__u64 key = bpf_get_current_task() + is_version_2;
		struct span_batch *previous = bpf_map_lookup_elem(&span_threads, &key);
		if (previous) {
			send_rest(previous, SPAN_BATCH_LAST);
			bpf_map_delete_elem(&span_threads, &key);
		}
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
