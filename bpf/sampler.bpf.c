/* Runs at each overflow of a per-CPU perf event, possibly in an NMI, and keeps the samples that fall in a target. */
#include "bpf/snapshot.h"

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
	struct task_struct *task = bpf_get_current_task_btf();
	if (!is_recorded(task))
		return 0;

	__u64 cookie = bpf_get_attach_cookie(context);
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
	}

	if (!emit_stack(context, &record, task, record.sample.in_kernel ? WITH_KERNEL_FRAMES : 0))
		count_loss(BPF_LOSS_SAMPLES, BPF_CAUSE_FULL_RING, 1);
	/* 0 keeps the kernel from writing a sample of its own. */
	return 0;
}
