#include "capture/sources/wait_probes.h"

#include <string.h>

#include "capture/sources/wait_object.h"
#include "system/procfs.h"

/* Waits are followed for this many threads at once, or for twice as many as the machine has, if that is more. */
#define MINIMUM_THREAD_LIMIT 65536

static uint32_t thread_limit(void)
{
	AUTO_FREE char *load = read_kernel_file("/proc/loadavg");
	const char *slash = load ? strchr(load, '/') : NULL;
	uint32_t thread_count = slash ? (uint32_t)strtoul(slash + 1, NULL, 10) : 0;
	return MAX(2 * thread_count, MINIMUM_THREAD_LIMIT);
}

void wait_probes_choose(struct collector *collector)
{
	struct collector_bpf *skeleton = collector_skeleton(collector);
	bool has_tracepoint = collector_has_tracepoint(collector, "sched_exit_tp");
	struct bpf_program *const programs[] = {
		has_tracepoint ? skeleton->progs.wait_end : skeleton->progs.wait_end_by_kprobe,
		skeleton->progs.wait_begin,
		skeleton->progs.wait_wake,
		skeleton->progs.timer_begin,
		skeleton->progs.timer_end,
		skeleton->progs.note_queue_move,
		skeleton->progs.note_throttles,
		skeleton->progs.report_thread_start,
		skeleton->progs.adopt_waits,
		skeleton->progs.visit_waits,
	};
	for (size_t i = 0; i < COUNT_OF(programs); i++)
		bpf_program__set_autoload(programs[i], true);
	bpf_map__set_max_entries(skeleton->maps.wait_slots, 1 << WAIT_SLOT_BITS);
	bpf_map__set_max_entries(skeleton->maps.wait_states, thread_limit());
	wait_object_fill_calls(skeleton->bss->call_objects);
}

bool wait_probes_locate_code(struct collector *collector, struct kallsyms *kallsyms)
{
	static const char *const functions[CODE_END] = {
#ifdef __x86_64__
		[CODE_INTERRUPT_ENTRIES] = "__irqentry_text_start",
		[CODE_KERNEL_INTERRUPT_ENTRY] = "asm_fred_entrypoint_kernel",
		[CODE_PAGE_FAULT] = "exc_page_fault",
#else
		[CODE_KERNEL_INTERRUPT_ENTRY] = "el1h_64_irq",
#endif
		[CODE_PROCESS_BACKLOG] = "process_backlog",
		[CODE_ENABLE_SOFTIRQS] = "__local_bh_enable_ip",
		[CODE_QUOTA_PERIOD_TIMER] = "sched_cfs_period_timer",
		[CODE_QUOTA_SLACK_TIMER] = "sched_cfs_slack_timer",
	};
	__u64(*extents)[2] = collector_skeleton(collector)->bss->kernel_code;
	uint64_t start, end;
	for (size_t code = 0; code < CODE_END; code++) {
		if (functions[code] && kallsyms_find_extent(kallsyms, functions[code], &start, &end)) {
			extents[code][0] = start;
			extents[code][1] = end;
		}
	}
	if (extents[CODE_INTERRUPT_ENTRIES][0] && kallsyms_find_extent(kallsyms, "__irqentry_text_end", &start, &end))
		extents[CODE_INTERRUPT_ENTRIES][1] = start;
	return extents[CODE_PROCESS_BACKLOG][0] && extents[CODE_ENABLE_SOFTIRQS][0];
}

static struct error *attach_to(struct collector *collector, const struct bpf_program *program, const char *tracepoint)
{
	struct bpf_link *link = bpf_program__attach_raw_tracepoint(program, tracepoint);
	if (!link)
		return error_from_errno("cannot attach to the tracepoint %s", tracepoint);
	collector_hold(collector, link);
	return NULL;
}

/* The program for an end is attached before the one for its beginning, so that nothing begins whose end is missed. */
struct error *wait_probes_attach(struct collector *collector)
{
	struct collector_bpf *skeleton = collector_skeleton(collector);
	TRY(attach_to(collector, skeleton->progs.timer_end, "hrtimer_expire_exit"));
	TRY(attach_to(collector, skeleton->progs.timer_end, "timer_expire_exit"));
	TRY(attach_to(collector, skeleton->progs.timer_begin, "hrtimer_expire_entry"));
	TRY(attach_to(collector, skeleton->progs.timer_begin, "timer_expire_entry"));
	TRY(collector_attach(collector, skeleton->progs.note_throttles));
	TRY(collector_attach(collector, skeleton->progs.note_queue_move));
	TRY(collector_attach(collector, skeleton->progs.report_thread_start));
	if (bpf_program__autoload(skeleton->progs.wait_end))
		TRY(collector_attach(collector, skeleton->progs.wait_end));
	else
		TRY(error_remedy(
			collector_attach_kprobe(collector, skeleton->progs.wait_end_by_kprobe, "finish_task_switch"),
			"--off-cpu needs kprobes, or Linux 6.16"));
	TRY(collector_attach(collector, skeleton->progs.wait_wake));
	return collector_attach(collector, skeleton->progs.wait_begin);
}
