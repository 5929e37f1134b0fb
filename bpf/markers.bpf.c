/*
 * The BPF side of the markers of spperf.h. It copies a batch of records out of a target's thread when the thread fires
 * its probe, and when it ends. All batches go through one ring, so those of one thread stay in order. The recorder
 * detects missing and repeated records by the batches' cursors. docs/span-protocol.md describes the protocol.
 */
#include "bpf/markers.h"
#include "bpf/common.h"

#define THREAD_LIMIT 65536
/* The recorder is woken when the ring fills past this mark. */
#define WAKEUP_BYTES (1 << 20)
/* This much of the ring is reserved for batches without words, which the recorder must get even under overload. */
#define HEADROOM_BYTES (1 << 20)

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

/* Holds the ring for batches. The recorder creates that ring only when some target has markers. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct ring_template);
} span_ring SEC(".maps");

/*
 * The state of each thread that uses markers. The key is the address of its task, plus 1 for version 2. The value is
 * the last batch from the thread's buffer that reached the ring or, until there is one, the thread's first direct
 * batch. Each direct batch updates `question` and `lost_before` in it.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, THREAD_LIMIT);
	__type(key, __u64);
	__type(value, struct span_batch);
} span_threads SEC(".maps");

/*
 * Set if a thread could not be added to `span_threads`. Such a thread still sends its full buffers, but its last
 * records are lost when it ends.
 */
__u32 has_unlisted_span_threads;

/* The bit in thread_info.flags that forbids the TSC. It differs between kernels, so the recorder finds it by trying. */
__u32 tsc_forbidden_flag;

SEC("?raw_tp")
int read_thread_flags(__attribute__((unused)) void *context)
{
	return BPF_CORE_READ((struct task_struct___markers *)bpf_get_current_task(), thread_info.flags);
}

/* The batch flags that say which clocks the thread cannot safely read. */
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

/* Reads the cursors of the batch's buffer. Returns false if it is unreadable, unclaimed, or now another thread's. */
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

/* The smaller of the two values. It is written in assembly, so that the compiler keeps the bound for the verifier. */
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

enum send_result {
	SENT,
	NO_ROOM,
	UNREADABLE,
};

static __always_inline enum send_result finish_record(struct span_batch *record, bool is_whole, __u64 flags)
{
	if (is_whole)
		bpf_ringbuf_submit(record, flags);
	else
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	return is_whole ? SENT : UNREADABLE;
}

/*
 * Sends a batch of at most `chunks * chunk_words` words. A reservation must have a constant size, and the words may
 * wrap around the end of the thread's ring. So they are copied in aligned chunks, which cannot wrap, and whose bounds
 * the verifier can follow.
 */
static __always_inline enum send_result send_words(void *ring, const struct span_batch *batch, __u64 chunk_words,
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

/* Direct words never wrap, so they take one copy. Direct batches are many and short, so they reserve little room. */
static __always_inline enum send_result send_direct_words(void *ring, const struct span_batch *batch, __u64 limit_words,
                                                          __u64 flags)
{
	struct span_batch *record = bpf_ringbuf_reserve(ring, sizeof(*batch) + 8 * limit_words, 0);
	if (!record)
		return NO_ROOM;
	*record = *batch;
	return finish_record(record, copy_words((__u64 *)(record + 1), batch, 0, batch->word_count, limit_words),
	                     flags);
}

static __always_inline enum send_result send_with_words(void *ring, const struct span_batch *batch, __u64 flags)
{
	__u32 count = batch->word_count;
	if (batch->flags & SPAN_BATCH_DIRECT && count <= 16)
		return count <= 3   ? send_direct_words(ring, batch, 3, flags)
		       : count <= 8 ? send_direct_words(ring, batch, 8, flags)
		                    : send_direct_words(ring, batch, 16, flags);
	return count <= 32     ? send_words(ring, batch, 16, 2, flags)
	       : count <= 256  ? send_words(ring, batch, 64, 4, flags)
	       : count <= 1024 ? send_words(ring, batch, 256, 4, flags)
	       : count <= 2816 ? send_words(ring, batch, 256, 11, flags)
	                       : send_words(ring, batch, 512, 8, flags);
}

enum send_option {
	/* The recorder must get this batch. If its words cannot be sent, it is sent without them. */
	IS_ESSENTIAL = 1 << 0,
	WAKES_RECORDER = 1 << 1,
};

/*
 * `options` has bits of enum send_option. Returns an enum send_result. It is global, so that it is verified only once.
 */
__noinline int send_span_batch(struct span_batch *batch, int options)
{
	__u32 zero = 0;
	void *ring = bpf_map_lookup_elem(&span_ring, &zero);
	if (!ring || !batch)
		return NO_ROOM;
	__u64 used_bytes = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	/*
	 * A wake-up costs the target an interrupt. So the recorder is woken only if a thread newly awaits an answer, or
	 * if the ring has just filled past WAKEUP_BYTES.
	 */
	bool wakes = options & WAKES_RECORDER || used_bytes - WAKEUP_BYTES < 8 * 2 * SPAN_RING_WORDS;
	__u64 flags = wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
	__u32 count = batch->word_count = SPAN_WORDS_BETWEEN(batch->start, batch->end);

	enum send_result result = count <= SPAN_RING_WORDS ? NO_ROOM : UNREADABLE;
	if (used_bytes + HEADROOM_BYTES < bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) && count <= SPAN_RING_WORDS)
		result = send_with_words(ring, batch, flags);
	/*
	 * A batch that could not be sent is sent without its words if it is essential. The same is done if the words of
	 * a buffer were unreadable, so that the recorder reports the loss with the right cause.
	 */
	if (result == SENT ||
	    !(options & IS_ESSENTIAL || (result == UNREADABLE && !(batch->flags & SPAN_BATCH_DIRECT))))
		return result;
	__u32 own_flags = batch->flags;
	batch->flags |= result == UNREADABLE ? SPAN_BATCH_WORDS_UNREADABLE : 0;
	batch->word_count = 0;
	long failure = bpf_ringbuf_output(ring, batch, sizeof(*batch), flags);
	batch->flags = own_flags;
	return failure ? NO_ROOM : SENT;
}

/* Counts lost records that no batch will reveal to the recorder. */
static __always_inline void count_unreported(enum bpf_loss_cause cause, __u64 count)
{
	if (state.start_ns)
		count_loss(BPF_LOSS_SPAN_EVENTS, cause, count);
}

static __always_inline void count_unreported_between(__u64 from, __u64 to)
{
	if ((__s64)(to - from) > 0)
		count_unreported(BPF_CAUSE_FULL_RING, SPAN_RECORDS_BETWEEN(from, to));
}

/*
 * Sends the records that a thread has written since its previous batch. `batch` holds that previous batch, and is
 * overwritten.
 */
static __always_inline void send_rest(struct span_batch *batch, __u32 flags)
{
	__u64 reported = batch->end;
	batch->header.time_ns = bpf_ktime_get_ns();
	batch->module_address = batch->question = 0;
	batch->flags = flags | (batch->flags & (SPAN_BATCH_VERSION_2 | SPAN_BATCH_DIRECT));
	if (batch->flags & SPAN_BATCH_DIRECT) {
		reported = batch->end = 0;
	} else if (!read_cursors(batch)) {
		batch->start = batch->end;
		batch->flags |= SPAN_BATCH_UNREADABLE;
	}
	if (send_span_batch(batch, IS_ESSENTIAL) != SENT)
		count_unreported_between(reported, batch->end);
}

static __always_inline void describe_batch(struct span_batch *batch, struct task_struct *task, __u64 module_address,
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

static __always_inline void remember_thread(__u64 key, const struct span_batch *batch)
{
	if (store_entry(&span_threads, &key, batch))
		has_unlisted_span_threads = true;
}

/* Sends the records that a thread hands over in its buffer. `previous` is its entry in `span_threads`, or NULL. */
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
			count_unreported_between(batch->start, batch->end);
		return;
	}
	batch->lost_before = 0;
	if (previous)
		*previous = *batch;
	else
		remember_thread(key, batch);
}

/*
 * Sends the `count` words at the address `words`, which a thread passes without a buffer. If `words` is 0, the thread
 * reports instead that it has dropped `count` records or, if `batch->question` is set, that its process has switched
 * its markers off.
 */
static __always_inline void take_direct(struct span_batch *batch, __u64 key, struct span_batch *previous, __u64 words,
                                        __u64 count)
{
	batch->flags |= SPAN_BATCH_DIRECT;
	if (!words) {
		count_unreported(BPF_CAUSE_TARGET_BUFFER, count);
		batch->flags |= batch->question ? SPAN_BATCH_SWITCHED_OFF : 0;
	} else if (count <= SPAN_DIRECT_WORD_LIMIT) {
		batch->buffer_address = words - sizeof(struct span_buffer_head);
		batch->end = count;
	}
	if (batch->question)
		batch->flags |= forbidden_clocks((void *)bpf_get_current_task());
	bool is_new_question = batch->question && !(previous && previous->question == batch->question);
	enum send_result result =
		send_span_batch(batch, (words ? 0 : IS_ESSENTIAL) | (is_new_question ? WAKES_RECORDER : 0));
	if (result == SENT) {
		batch->lost_before = 0;
	} else {
		count_unreported(result == NO_ROOM ? BPF_CAUSE_FULL_RING : BPF_CAUSE_TARGET_BUFFER, 1);
		/*
		 * The first loss is reported at once. The thread may never get another batch through, and its open
		 * spans must not appear to continue.
		 */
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
		remember_thread(key, batch);
	}
}

/*
 * The thread that the markers belong to. A child of vfork() writes to the buffer of the parent thread that waits for
 * it, so its markers count as the parent's.
 */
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
	describe_batch(&batch, task, module_address, bpf_get_attach_cookie(registers));
	bool is_version_2 = batch.flags & SPAN_BATCH_VERSION_2;
	__u64 key = (__u64)task + is_version_2;
	struct span_batch *previous = bpf_map_lookup_elem(&span_threads, &key);
	/*
	 * Ignore an entry that an earlier thread at this address left behind, because the kernel skipped end_thread()
	 * for it.
	 */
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
		/*
		 * In version 1, a thread that could not map a buffer fires the probe once for each event that it drops.
		 */
		count_unreported(BPF_CAUSE_TARGET_BUFFER, 1);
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
 * A thread's last batch must be read before the kernel releases the thread's memory. Newer kernels have tracepoints
 * that fire early enough, and older ones need a kprobe. Whichever program runs first sends the batch. If even that one
 * is too late, the batch is marked as unreadable.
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
