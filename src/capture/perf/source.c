/*
 * The only source there is without BPF: perf events that copy up to 64 KiB of the stack for the same unwinder. Without
 * privileges they are on the user's own threads, and the kernel hides its own time.
 */
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/threads.h"
#include "binary/elf/usdt.h"
#include "capture/bpf/refusal.h"
#include "capture/perf/counter.h"
#include "capture/perf/process_changes.h"
#include "capture/perf/sampling.h"
#include "capture/perf/thread_names.h"
#include "ingest/sink.h"
#include "ingest/stack_decoder.h"
#include "process/processes.h"
#include "system/perf/perf_records.h"
#include "system/restrictions.h"

#define POLL_INTERVAL_MS 10
#define REFRESH_INTERVAL_NS (400 * NS_PER_MS)

/* How long a thread's name is kept after its exit was reported. */
#define EXIT_GRACE_NS NS_PER_SECOND

/* Ended threads are worth a notice from this many on, if there is also one for every so many samples. */
#define FEWEST_TELLING_EXITS 50
#define SAMPLES_PER_TELLING_EXIT 10

/* In the flags of /proc/PID/stat. */
#define PF_EXITING 0x4

struct perf_source {
	const struct capture_parts *parts;
	struct sampled_events chosen;
	int epoll_fd;
	pthread_t thread;
	bool is_running;
	atomic_bool is_stopping;
	uint64_t refreshed_ns;
	/* Held while waiting for `lock`, so that a draining thread which is behind cannot keep the main thread out. */
	pthread_mutex_t queue;
	/* Guards all below. */
	pthread_mutex_t lock;
	struct perf_sampling *sampling;
	struct counter cycles;
	struct thread_names names;
	struct stack_decoder *decoder;
	/* An array of the processes whose main thread was reported to exit in this round of draining. */
	ARRAY(uint32_t) exited;
	uint64_t sample_count;
	/* Of threads that had events of their own. */
	uint64_t exit_count;
};

static pthread_mutex_t *lock_in_turn(struct perf_source *sampler)
{
	LOCK_SCOPE(&sampler->queue);
	return lock_mutex(&sampler->lock);
}

#define TURN_SCOPE(sampler)                                                                                            \
	AUTO(pthread_mutex_unlock) __attribute__((unused)) pthread_mutex_t *turn = lock_in_turn(sampler)

/* A recording that lacks what an option asked for would only be found wanting later, so it is not made. */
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

static void say_what_is_missing(const struct capture_parts *parts, ARRAY(const struct event_spec) specs,
                                bool sees_kernel)
{
	const struct bpf_refusal *refusal = parts->refusal;
	parts->session->features |= FEATURE_NO_BPF | (sees_kernel ? 0 : FEATURE_USER_ONLY);
	if (refusal->cause == REFUSAL_PRIVILEGES) {
		parts->session->features |= FEATURE_UNPRIVILEGED;
		sink_notice(parts->sink,
		            "without %s, spans, waits, time in the kernel and stacks past 64 KiB are missing (%s)",
		            geteuid() ? "root" : "CAP_BPF and CAP_PERFMON",
		            geteuid() ? "sudo gives them" : refusal->remedy);
	} else {
		sink_notice(parts->sink, "BPF cannot be used: %s (%s)", refusal->reason, refusal->remedy);
		sink_notice(parts->sink,
		            "perf_event alone takes the samples, so spans, waits%s and stacks past 64 KiB are missing",
		            sees_kernel ? "" : ", time in the kernel");
	}
	FOR_EACH(spec, specs)
		if (!sees_kernel && event_spec_needs_kernel(spec))
			sink_notice_loss(parts->sink, "%s gets no samples, since they all fall in the kernel",
			                 spec->name);
}

static struct error *create(const struct capture_parts *parts, void **source)
{
	struct sampled_events chosen;
	TRY(sampled_events_choose(parts, &chosen));
	AUTO_ARRAY(struct event_spec) specs = chosen.specs;
	TRY(check_options(parts->options, parts->refusal));
	if (is_in_time_namespace())
		return error_new("cannot record from inside a time namespace (run spperf outside it)");
	bool sees_kernel = parts->refusal->cause != REFUSAL_PRIVILEGES && perf_sampling_may_see_kernel();
	say_what_is_missing(parts, TAKE(specs), sees_kernel);

	struct perf_source *sampler = *source = NEW(struct perf_source);
	*sampler = (struct perf_source){ .parts = parts,
		                         .chosen = chosen,
		                         .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		                         .queue = PTHREAD_MUTEX_INITIALIZER,
		                         .lock = PTHREAD_MUTEX_INITIALIZER,
		                         .decoder = stack_decoder_create(parts) };
	sampler->sampling = perf_sampling_create(parts, &sampler->chosen, sees_kernel);
	counter_init(&sampler->cycles, chosen.cycles_per_ns);
	return NULL;
}

/* The thread whose sample it is, or NULL if the sample does not belong in the recording. */
static const struct named_thread *find_target(struct perf_source *sampler, const struct record_origin *origin,
                                              const struct opened_event *opened)
{
	/* Ids are 0 for an idle CPU and in other pid namespaces, and -1 for a thread that has been reaped. */
	if ((int32_t)origin->pid <= 0 || (int32_t)origin->tid <= 0 || origin->pid == (uint32_t)getpid())
		return NULL;
	if (sampler->parts->options->no_children && origin->pid != opened->pid)
		return NULL;
	struct named_thread *thread = thread_names_find(&sampler->names, origin->pid, origin->tid);
	/* A thread that started while we attached may have both inherited events and its own. One set counts. */
	thread->mark = thread->mark ?: opened->tid;
	return thread->mark == opened->tid ? thread : NULL;
}

static void add_sample(struct perf_source *sampler, const struct perf_event_header *record)
{
	const struct record_origin *origin = perf_record_origin(record);
	const struct opened_event *opened = perf_sampling_find_event(sampler->sampling, origin->event_id);
	const struct named_thread *thread = opened ? find_target(sampler, origin, opened) : NULL;
	if (!thread)
		return;

	sampler->sample_count++;
	struct perf_sample sample;
	perf_sample_parse(record, perf_sampling_attributes(sampler->sampling, opened->source), &sample);
	struct event event = { .kind = EVENT_SAMPLE,
		               .source = (uint8_t)opened->source,
		               .flags = sample.in_kernel ? EVENT_FLAG_KERNEL : 0,
		               .weight = sample.period };
	if (sampler->parts->session->sources[opened->source].measures_cpu_time)
		event.duration_ns =
			event_spec_is_clock(&sampler->chosen.specs[opened->source])
				? event.weight
				: counter_weigh(&sampler->cycles, 0, &(struct sample_details){ .period = event.weight })
					  .duration_ns;
	struct record_header header = { .time_ns = origin->time_ns, .thread = thread->identity, .cpu = origin->cpu };
	struct raw_stack stack = { .kernel_frames = sample.kernel_frames,
		                   .kernel_frame_count = sample.kernel_frame_count,
		                   .user = sample.has_user_stack ? &sample.snapshot : NULL,
		                   .is_32_bit = sample.is_32_bit };
	stack_decoder_add(sampler->decoder, &header, &stack, NULL, event);
}

static void handle_record(struct perf_source *sampler, const struct perf_event_header *record)
{
	struct sink *sink = sampler->parts->sink;
	const struct task_record *task = (const void *)record;
	if (record->type == PERF_RECORD_SAMPLE)
		add_sample(sampler, record);
	else if (record->type == PERF_RECORD_LOST)
		sink_count_loss(sink, LOSS_SAMPLES, CAUSE_FULL_RING, ((const struct lost_record *)record)->count);
	else if (record->type == PERF_RECORD_THROTTLE)
		sink_count_loss(sink, LOSS_THROTTLES, CAUSE_STATED, 1);
	else
		thread_names_apply(&sampler->names, record);
	if (record->type != PERF_RECORD_EXIT ||
	    !perf_sampling_find_event(sampler->sampling, perf_record_origin(record)->event_id))
		return;
	sampler->exit_count++;
	if (task->pid == task->tid)
		arrput(sampler->exited, task->pid);
}

/* A thread's events count down from a whole period, so what it does after its last sample is in no sample. */
static void notice_brief_threads(const struct perf_source *sampler)
{
	if (sampler->exit_count >= FEWEST_TELLING_EXITS &&
	    sampler->exit_count * SAMPLES_PER_TELLING_EXIT > sampler->sample_count)
		sink_notice_loss(sampler->parts->sink,
		                 "many threads or processes ended, each without the time after its last sample, so "
		                 "short-lived ones are undercounted (raise -F, or as root use --cgroup or -a)");
}

static bool is_running_on(uint32_t pid)
{
	AUTO_FREE char *stat = read_kernel_file("/proc/%u/stat", pid);
	/* The flags are the seventh field after the name. */
	const char *field = stat ? strrchr(stat, ')') : NULL;
	for (int i = 0; i < 7 && field; i++)
		field = strchr(field + 1, ' ');
	return field && !(strtoul(field, NULL, 10) & PF_EXITING);
}

/* When exec changes a thread's privileges, the kernel takes its events away, and reports that as an exit. */
static void notice_escaped_processes(struct perf_source *sampler)
{
	FOR_EACH(pid, sampler->exited)
		if (is_running_on(*pid) && !thread_names_has_live_thread(&sampler->names, *pid))
			sink_notice_loss(
				sampler->parts->sink,
				"process %u ran a set-user-ID or otherwise privileged program, which ended its "
				"sampling (as root, -a and --cgroup follow such programs)",
				*pid);
	ARRAY_CLEAR(sampler->exited);
}

static void drain_locked(struct perf_source *sampler)
{
	ARRAY(const struct perf_event_header *const) records = perf_sampling_peek(sampler->sampling, monotonic_ns());
	processes_catch_up(sampler->parts->processes);
	FOR_EACH(record, records)
		handle_record(sampler, *record);
	perf_sampling_release(sampler->sampling);
	notice_escaped_processes(sampler);
}

static void drain(void *source)
{
	TURN_SCOPE(source);
	drain_locked(source);
}

static void *keep_draining(void *source)
{
	struct perf_source *sampler = source;
	while (!sampler->is_stopping) {
		struct epoll_event wakeups[16];
		epoll_wait(sampler->epoll_fd, wakeups, COUNT_OF(wakeups), POLL_INTERVAL_MS);
		drain(sampler);
	}
	return NULL;
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct perf_source *sampler = source;
	TRY(perf_sampling_open(sampler->sampling, sampler->epoll_fd));
	TRY(thread_start(&sampler->thread, "spperf-drain", keep_draining, sampler));
	sampler->is_running = true;
	return NULL;
}

static struct error *follow_thread(void *source, uint32_t tid, bool is_launch)
{
	struct perf_source *sampler = source;
	struct process_status status;
	if (!procfs_status(tid, &status))
		return NULL;
	TURN_SCOPE(sampler);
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
		sink_notice_loss(sampler->parts->sink,
		                 "the spans that %s marks are missing, since reading them takes %s", mapped->file->path,
		                 sampler->parts->refusal->cause == REFUSAL_PRIVILEGES ? "root" : "BPF");
}

static void refresh(struct perf_source *sampler, uint64_t now_ns)
{
	TURN_SCOPE(sampler);
	drain_locked(sampler);
	perf_sampling_refresh(sampler->sampling);
	notice_brief_threads(sampler);
	thread_names_forget(&sampler->names, MAX(now_ns, EXIT_GRACE_NS) - EXIT_GRACE_NS);
}

/* It goes by the clock, so that after a stall the samples are read before the capture forgets old mappings. */
static void tick(void *source)
{
	struct perf_source *sampler = source;
	const struct capture_parts *parts = sampler->parts;
	uint64_t now_ns = monotonic_ns();
	if (now_ns - sampler->refreshed_ns < REFRESH_INTERVAL_NS)
		return;
	sampler->refreshed_ns = now_ns;
	refresh(sampler, now_ns);
	if (!parts->options->whole_machine && !parts->options->cgroup_path)
		return;
	struct error *error = processes_listen_to_thread(parts->processes, EVERY_THREAD, false);
	if (error)
		sink_notice_loss(parts->sink, "new mappings may be missed: %s", error_message(error));
	error_free(error);
}

static void stop_draining(struct perf_source *sampler)
{
	sampler->is_stopping = true;
	if (sampler->is_running)
		pthread_join(sampler->thread, NULL);
	sampler->is_running = false;
}

static void stop_sampling(struct perf_source *sampler)
{
	TURN_SCOPE(sampler);
	perf_sampling_stop(sampler->sampling);
}

static void stop(void *source)
{
	struct perf_source *sampler = source;
	stop_sampling(sampler);
	stop_draining(sampler);
	drain(sampler);
	perf_sampling_request_losses(sampler->sampling);
	drain(sampler);
	notice_brief_threads(sampler);
	if (perf_sampling_may_hide_loss(sampler->sampling))
		sink_notice_loss(
			sampler->parts->sink,
			"a buffer was full at the end, so its last samples may be missing (raise --buffer-size)");
}

static void free_sampler(void *source)
{
	struct perf_source *sampler = source;
	stop_draining(sampler);
	perf_sampling_free(sampler->sampling);
	thread_names_deinit(&sampler->names);
	stack_decoder_free(sampler->decoder);
	cleanup_fd(&sampler->epoll_fd);
	arrfree(sampler->chosen.specs);
	arrfree(sampler->exited);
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
