/*
 * Runs at each overflow of a per-CPU perf event, possibly in an NMI, and keeps the samples that fall in a target.
 *
 * While a CPU runs a kprobe's program or a map operation of bpf(), the kernel drops its samples and counts nothing. A
 * counter shows that by how far it has advanced since the last run. A clock does not, since it also advances while a
 * hypervisor holds the CPU, so the expirations of its timer are watched from a tracepoint, which the kernel never skips
 * for that reason.
 */
#include "bpf/sampler.h"
#include "bpf/snapshot.h"

/* An overflow is on time if it comes within this fraction of a period. */
#define PUNCTUALITY 32

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct hrtimer___sampler {
	void *base;
};

struct hw_perf_event___sampler {
	struct hrtimer___sampler hrtimer;
};

struct perf_event___sampler {
	struct hw_perf_event___sampler hw;
};

struct bpf_perf_event_data_kern___sampler {
	struct perf_event___sampler *event;
};
#pragma clang attribute pop

struct last_run {
	__u64 count;
	/* The thread and its context switches. */
	__u32 tid;
	__u32 switches;
};

/*
 * The kernel runs one sampler at a time on a CPU, and never preempts it. The timer's fields are written only in the
 * timer's own interrupt, which does not nest.
 */
struct cpu_history {
	__u64 timer;
	/* The timer has expired in a target, and the sampler has not run since. */
	__u64 awaits_run;
	struct last_run runs[SAMPLER_SOURCE_LIMIT];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_history);
} cpu_histories SEC(".maps");

struct dropped_samples dropped_samples;

static __always_inline struct cpu_history *cpu_history(void)
{
	__u32 only = 0;
	return bpf_map_lookup_elem(&cpu_histories, &only);
}

SEC("?raw_tp/hrtimer_expire_entry")
int watch_clock_timer(const __u64 *arguments)
{
	struct cpu_history *history = cpu_history();
	if (!history || history->timer != arguments[0])
		return 0;
	if (history->awaits_run)
		__sync_fetch_and_add(&dropped_samples.by_timer, 1);
	history->awaits_run = is_recorded(bpf_get_current_task_btf());
	return 0;
}

static __always_inline void note_timer_run(struct bpf_perf_event_data *context)
{
	struct cpu_history *history = cpu_history();
	if (!history)
		return;
	/* This is what the context is to the kernel. */
	const struct bpf_perf_event_data_kern___sampler *inner = (void *)context;
	struct perf_event___sampler *event = BPF_CORE_READ(inner, event);
	history->timer = (__u64)&event->hw.hrtimer;
	history->awaits_run = false;
}

/* A gap counts only within one stay of a thread on the CPU, since otherwise it may have been another process's. */
static __always_inline void note_counter_run(const struct stack_record *record)
{
	struct cpu_history *history = cpu_history();
	if (!history)
		return;
	const struct sample_details *sample = &record->sample;
	struct last_run *last = &history->runs[sample->source % SAMPLER_SOURCE_LIMIT];
	bool has_stayed = last->tid == record->header.thread.tid && last->switches == sample->switches;
	__u64 slack = sample->period / PUNCTUALITY, advance = sample->count - last->count + slack;
	if (has_stayed && sample->period && sample->count > last->count && advance >= 2 * sample->period) {
		if (advance % sample->period <= 2 * slack) {
			__sync_fetch_and_add(&dropped_samples.whole_gaps, 1);
			__sync_fetch_and_add(&dropped_samples.by_counter, advance / sample->period - 1);
		} else {
			__sync_fetch_and_add(&dropped_samples.ragged_gaps, 1);
		}
	}
	*last = (struct last_run){ sample->count, record->header.thread.tid, sample->switches };
}

static __always_inline bool interrupted_kernel(struct bpf_perf_event_data *context)
{
#ifdef __TARGET_ARCH_x86
	return (__s64)context->regs.ip < 0;
#else
	return (__s64)context->regs.pc < 0;
#endif
}

SEC("?perf_event")
int take_sample(struct bpf_perf_event_data *context)
{
	__u64 cookie = bpf_get_attach_cookie(context);
	if (cookie & SAMPLER_WATCHES_TIMER)
		note_timer_run(context);
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_recorded(task))
		return 0;

	struct stack_record record = { 0 };
	fill_header(&record.header, RECORD_SAMPLE, task, bpf_ktime_get_ns());
	record.sample.source = cookie;
	record.sample.period = context->sample_period;
	record.sample.clock_period_ns = state.clock_period_ns;
	record.sample.switches = task->nvcsw + task->nivcsw;
	record.sample.in_kernel = interrupted_kernel(context);
	struct bpf_perf_event_value value;
	if (cookie & SAMPLER_READS_COUNTER && bpf_perf_prog_read_value(context, &value, sizeof(value)) == 0) {
		record.sample.count = value.counter;
		record.sample.enabled_ns = value.enabled;
		record.sample.running_ns = value.running;
		if (cookie & SAMPLER_HAS_FIXED_PERIOD)
			note_counter_run(&record);
	}

	int error = send_sample(context, &record, task, record.sample.in_kernel ? WITH_KERNEL_FRAMES : 0);
	if (error)
		count_failure(BPF_LOSS_SAMPLES, error, 1);
	/* 0 keeps the kernel from writing a sample of its own. */
	return 0;
}
