/*
 * The event source that is used when BPF cannot be. Its perf events copy up to 64 KiB of each stack, for the same
 * unwinder. Without privileges, the events are opened on the user's own threads, and time in the kernel is not sampled.
 */
#include "capture/source.h"
#include "base/clock.h"
#include "base/units.h"
#include "binary/elf/usdt.h"
#include "capture/bpf/refusal.h"
#include "capture/command_lines.h"
#include "capture/cpu_time/process_times.h"
#include "capture/drain_loop.h"
#include "capture/perf/counter.h"
#include "capture/perf/sampling.h"
#include "capture/perf/thread_names.h"
#include "ingest/ingest.h"
#include "model/sampling_notice.h"
#include "system/perf/perf_records.h"
#include "system/restrictions.h"

#define POLL_INTERVAL_MS 10
#define REFRESH_INTERVAL_NS (400 * NS_PER_MS)

/* How long a thread's name is kept after its exit was reported. */
#define EXIT_GRACE_NS NS_PER_SECOND

/*
 * The user is warned about short-lived threads after this many exits, if there is over one exit for every 10 samples.
 */
#define MINIMUM_SIGNIFICANT_EXITS 50
#define SAMPLES_PER_SIGNIFICANT_EXIT 10

/* The warning gets figures if the samples cover less than this share of the threads' time. */
#define SIGNIFICANT_SAMPLED_SHARE 0.8

struct perf_source {
	struct ingest *ingest;
	struct sink *sink;
	const struct session *session;
	struct process_times *times;
	struct command_lines *command_lines;
	bool ignores_children;
	bool is_unprivileged;
	struct sampled_events chosen;
	struct drain_loop *loop;
	uint64_t refreshed_ns;

	/* The loop's lock guards the members below. */
	struct perf_sampling *sampling;
	struct counter cycles;
	struct thread_names names;
	struct stack_processor *processor;
	uint64_t sample_count;
	uint64_t sampled_ns;
	/* Counts only the threads that had perf events of their own. */
	uint64_t exit_count;
};

static bool drain_locked(void *source);

/* Refuses an option that needs BPF. Otherwise the user would find out only later that the recording lacks its data. */
static struct error *check_options(const struct capture_options *options, const struct bpf_refusal *refusal)
{
	bool is_unprivileged = refusal->cause == REFUSAL_PRIVILEGES;
	const struct {
		bool is_refused;
		const char *name;
	} needs[] = {
		{ options->whole_machine && is_unprivileged, "-a" },
		{ options->cgroup_path && is_unprivileged, "--cgroup" },
		{ options->off_cpu, "--off-cpu" },
		{ options->requests && !options->are_requests_optional, "--requests" },
		{ options->allocations, "--alloc" },
		{ options->span_functions, "--span-func" },
		{ options->span_probes, "--span-usdt" },
		{ options->runtime_spans, "--runtime-spans" },
		{ options->unwind == UNWIND_FRAME_POINTERS, "--unwind fp" },
	};
	for (size_t i = 0; i < COUNT_OF(needs); i++) {
		if (needs[i].is_refused && is_unprivileged)
			return error_new("cannot record with %s: permission denied (%s)", needs[i].name,
			                 refusal->remedy);
		if (needs[i].is_refused)
			return error_new(
				"cannot record with %s, which needs BPF: %s (leave it out to record samples, or %s)",
				needs[i].name, refusal->reason, refusal->remedy);
	}
	return NULL;
}

static void report_limits(const struct bpf_refusal *refusal, struct session *session, struct sink *sink,
                          ARRAY(const struct event_spec) specs, bool sees_kernel)
{
	session->features |= FEATURE_NO_BPF | (sees_kernel ? 0 : FEATURE_USER_ONLY);
	if (refusal->cause == REFUSAL_PRIVILEGES) {
		session->features |= FEATURE_UNPRIVILEGED;
		sink_notice(sink,
		            "without %s, spans, waits, time in the kernel and stacks past 64 KiB are missing (%s)",
		            geteuid() ? "root" : "CAP_BPF and CAP_PERFMON",
		            geteuid() ? "sudo gives them" : refusal->remedy);
	} else {
		sink_notice(sink, "BPF cannot be used: %s (%s)", refusal->reason, refusal->remedy);
		sink_notice(sink,
		            "perf_event alone takes the samples, so spans, waits%s and stacks past 64 KiB are missing",
		            sees_kernel ? "" : ", time in the kernel");
	}
	FOR_EACH(spec, specs)
		if (!sees_kernel && event_spec_needs_kernel(spec))
			sink_notice_loss(sink, "%s gets no samples, since they all fall in the kernel", spec->name);
}

static struct error *create(const struct source_context *context, void **source)
{
	struct sampled_events chosen;
	TRY(sampled_events_choose(context->options->events, context->options->frequency_hz, context->session,
	                          context->sink, &chosen));
	AUTO_ARRAY(struct event_spec) specs = chosen.specs;
	TRY(check_options(context->options, context->refusal));
	if (is_in_time_namespace())
		return error_new("cannot record from inside a time namespace (run spperf outside it)");
	bool sees_kernel = context->refusal->cause != REFUSAL_PRIVILEGES && perf_sampling_may_see_kernel();
	report_limits(context->refusal, context->session, context->sink, TAKE(specs), sees_kernel);

	struct perf_source *sampler = *source = NEW(struct perf_source);
	*sampler = (struct perf_source){ .ingest = context->ingest,
		                         .sink = context->sink,
		                         .session = context->session,
		                         .times = context->times,
		                         .command_lines = context->command_lines,
		                         .ignores_children = context->options->no_children,
		                         .is_unprivileged = context->refusal->cause == REFUSAL_PRIVILEGES,
		                         .chosen = chosen,
		                         .loop = drain_loop_create(POLL_INTERVAL_MS, drain_locked, sampler),
		                         .processor = ingest_create_processor(context->ingest) };
	sampler->sampling = perf_sampling_create(context->options, context->sink, &sampler->chosen, sees_kernel);
	counter_init(&sampler->cycles, chosen.cycles_per_ns);
	return NULL;
}

/* Returns the sampled thread, or NULL if the sample does not belong in the recording. */
static const struct named_thread *find_target(struct perf_source *sampler, const struct perf_record_origin *origin,
                                              const struct opened_event *opened)
{
	/* Ids are 0 for an idle CPU and in other pid namespaces, and -1 for a thread that has been reaped. */
	if ((int32_t)origin->pid <= 0 || (int32_t)origin->tid <= 0 || origin->pid == (uint32_t)getpid())
		return NULL;
	if (sampler->ignores_children && origin->pid != opened->pid)
		return NULL;
	struct named_thread *thread = thread_names_find(&sampler->names, origin->pid, origin->tid);
	/*
	 * A thread that started during attach may have both inherited events and its own. Only the first set seen
	 * counts.
	 */
	thread->event_owner_tid = thread->event_owner_tid ?: opened->tid;
	return thread->event_owner_tid == opened->tid ? thread : NULL;
}

static void add_sample(struct perf_source *sampler, const struct perf_event_header *record)
{
	const struct perf_record_origin *origin = perf_record_origin(record);
	const struct opened_event *opened = perf_sampling_find_event(sampler->sampling, origin->event_id);
	const struct named_thread *thread = opened ? find_target(sampler, origin, opened) : NULL;
	if (!thread)
		return;

	sampler->sample_count++;
	struct perf_sample sample;
	perf_sample_parse(record, perf_sampling_attributes(sampler->sampling, opened->source), &sample);
	struct event event = { .time_ns = origin->time_ns,
		               .kind = EVENT_SAMPLE,
		               .source = (uint8_t)opened->source,
		               .flags = sample.in_kernel ? EVENT_FLAG_KERNEL : 0,
		               .weight = opened_event_weight(opened, origin->time_ns) ?: sample.period };
	if (sampler->session->sources[opened->source].measures_cpu_time)
		event.duration_ns =
			event_spec_is_clock(&sampler->chosen.specs[opened->source])
				? event.weight
				: counter_weigh(&sampler->cycles, 0, &(struct sample_details){ .period = event.weight })
					  .duration_ns;
	sampler->sampled_ns += event.duration_ns;
	process_times_add_sample(sampler->times, &thread->identity, event.time_ns,
	                         (struct sampled_time){ .total_ns = event.duration_ns });
	struct raw_stack stack = { .kernel_frames = sample.kernel_frames,
		                   .kernel_frame_count = sample.kernel_frame_count,
		                   .user = sample.has_user_stack ? &sample.snapshot : NULL,
		                   .is_32_bit = sample.is_32_bit };
	ingest_add_stack(sampler->ingest, sampler->processor,
	                 &(struct stack_event){ .event = event, .thread = thread->identity, .stack = stack });
}

/* The times of a program are those that thread_names_apply() gives its main thread. */
static void follow_programs(const struct perf_source *sampler, const struct perf_event_header *record)
{
	const struct task_record *task = (const void *)record;
	const struct comm_record *comm = (const void *)record;
	bool is_fork = record->type == PERF_RECORD_FORK && task->pid == task->tid;
	bool is_exec = record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
	if (!sampler->command_lines || !(is_fork || is_exec))
		return;
	uint64_t time_ns = perf_record_origin(record)->time_ns;
	struct program_start start = { is_fork ? task->pid : comm->pid, time_ns, time_ns };
	/* The pid is 0 for a process in another pid namespace. */
	if ((int32_t)start.pid <= 0)
		return;
	if (is_fork)
		command_lines_add_child(sampler->command_lines, start, task->parent_pid);
	else
		command_lines_add(sampler->command_lines, start, NULL);
}

static void handle_record(struct perf_source *sampler, const struct perf_event_header *record)
{
	struct sink *sink = sampler->sink;
	if (record->type == PERF_RECORD_SAMPLE)
		add_sample(sampler, record);
	else if (record->type == PERF_RECORD_LOST)
		sink_count_loss(sink, LOSS_SAMPLES, CAUSE_FULL_RING, ((const struct lost_record *)record)->count);
	else if (record->type == PERF_RECORD_THROTTLE)
		sink_count_loss(sink, LOSS_THROTTLES, CAUSE_STATED, 1);
	else
		thread_names_apply(&sampler->names, record);
	follow_programs(sampler, record);
	if (record->type == PERF_RECORD_EXIT &&
	    perf_sampling_find_event(sampler->sampling, perf_record_origin(record)->event_id))
		sampler->exit_count++;
}

static bool has_many_exits(const struct perf_source *sampler)
{
	return sampler->exit_count >= MINIMUM_SIGNIFICANT_EXITS &&
	       sampler->exit_count * SAMPLES_PER_SIGNIFICANT_EXIT > sampler->sample_count;
}

/* Without BPF, a short-lived process is gone before its CPU time can be read. But its perf events have measured it. */
static void compare_short_lived_threads(const struct perf_source *sampler, uint64_t on_cpu_ns)
{
	if (has_many_exits(sampler) && session_cpu_source(sampler->session) && !only_sampled_mode(sampler->session) &&
	    (double)sampler->sampled_ns < SIGNIFICANT_SAMPLED_SHARE * (double)on_cpu_ns)
		sink_warn(sampler->sink,
		          CPU_TIME_MISMATCH_PREFIX "the samples of the whole run add up to %s, but the kernel counted "
		                                   "%s (%s threads or processes ended%s)",
		          format_duration(sampler->sampled_ns).text, format_duration(on_cpu_ns).text,
		          format_count(sampler->exit_count).text,
		          sampler->session->features & FEATURE_USER_ONLY ? ", and time in the kernel is not sampled"
		                                                         : "");
}

/* A thread's own events start from a whole period, so the time after its last sample is never counted. */
static void notice_short_lived_threads(const struct perf_source *sampler)
{
	if (has_many_exits(sampler))
		sink_notice_loss(sampler->sink,
		                 "many threads or processes ended, each without the time after its last sample, so "
		                 "short-lived ones are undercounted (raise -F, or as root use --cgroup or -a)");
}

/* The caller holds the loop's lock. */
static bool drain_locked(void *source)
{
	struct perf_source *sampler = source;
	ARRAY(const struct perf_event_header *const) records = perf_sampling_peek(sampler->sampling, monotonic_ns());
	processes_catch_up(ingest_processes(sampler->ingest));
	FOR_EACH(record, records)
		handle_record(sampler, *record);
	perf_sampling_release(sampler->sampling);
	return false;
}

static void drain(void *source)
{
	DRAIN_SCOPE(((struct perf_source *)source)->loop);
	drain_locked(source);
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct perf_source *sampler = source;
	TRY(perf_sampling_open(sampler->sampling, drain_loop_epoll_fd(sampler->loop)));
	return drain_loop_start(sampler->loop, "spperf-drain");
}

static struct error *follow_thread(void *source, uint32_t tid, bool is_launch)
{
	struct perf_source *sampler = source;
	struct process_status status;
	if (!procfs_status(tid, &status))
		return NULL;
	DRAIN_SCOPE(sampler->loop);
	thread_names_find(&sampler->names, status.pid, tid);
	return perf_sampling_add_thread(sampler->sampling, status.pid, tid, is_launch);
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	const struct perf_source *sampler = source;
	if (mapped->is_inherited)
		return;
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(mapped->file->binary);
	bool has_markers = false;
	FOR_EACH(probe, probes)
		has_markers |= strcmp(probe->provider, "spperf") == 0;
	if (has_markers)
		sink_notice_loss(sampler->sink, "the spans that %s marks are missing, since reading them takes %s",
		                 mapped->file->path, sampler->is_unprivileged ? "root" : "BPF");
}

/* Draining first means that a stalled recorder reads its samples before the capture forgets the mappings they need. */
static void tick(void *source)
{
	struct perf_source *sampler = source;
	DRAIN_SCOPE(sampler->loop);
	drain_locked(sampler);
	perf_sampling_renew_periods(sampler->sampling);
	uint64_t now_ns = monotonic_ns();
	if (now_ns - sampler->refreshed_ns < REFRESH_INTERVAL_NS)
		return;
	sampler->refreshed_ns = now_ns;
	perf_sampling_refresh(sampler->sampling);
	notice_short_lived_threads(sampler);
	thread_names_forget(&sampler->names, MAX(now_ns, EXIT_GRACE_NS) - EXIT_GRACE_NS);
}

static uint64_t stop_sampling(struct perf_source *sampler)
{
	DRAIN_SCOPE(sampler->loop);
	return perf_sampling_stop(sampler->sampling);
}

static void stop(void *source)
{
	struct perf_source *sampler = source;
	uint64_t on_cpu_ns = stop_sampling(sampler);
	drain_loop_stop(sampler->loop);
	drain(sampler);
	perf_sampling_request_losses(sampler->sampling);
	drain(sampler);
	notice_short_lived_threads(sampler);
	compare_short_lived_threads(sampler, on_cpu_ns);
	if (perf_sampling_may_hide_loss(sampler->sampling))
		sink_notice_loss(
			sampler->sink,
			"a buffer was full at the end, so its last samples may be missing (raise --buffer-size)");
}

static void free_sampler(void *source)
{
	struct perf_source *sampler = source;
	drain_loop_free(sampler->loop);
	perf_sampling_free(sampler->sampling);
	thread_names_deinit(&sampler->names);
	stack_processor_free(sampler->processor);
	arrfree(sampler->chosen.specs);
	free(sampler);
}

const struct source_type perf_source = {
	.create = create,
	.attach = attach,
	.follow_thread = follow_thread,
	.file_mapped = file_mapped,
	.tick = tick,
	.flush = drain,
	.stop = stop,
	.free = free_sampler,
};
