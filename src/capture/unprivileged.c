/*
 * The only source there is without privileges: perf events on the targets' own threads, which copy up to 64 KiB of
 * the stack for the same unwinder. The kernel then hides its own time, and allows no probes.
 */
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/threads.h"
#include "capture/counter.h"
#include "capture/processes.h"
#include "capture/sampled_events.h"
#include "capture/sink.h"
#include "capture/stack_decoder.h"
#include "capture/thread_names.h"
#include "system/perf_records.h"
#include "system/thread_events.h"

#define POLL_INTERVAL_MS 10
#define DEFAULT_BUFFER_BYTES (8u << 20)

/* One event that we opened. */
struct opened_event {
	uint64_t key;
	uint32_t source;
	/* The thread that it was opened on. */
	uint32_t tid;
};

struct unprivileged {
	const struct capture_parts *parts;
	struct sampled_events chosen;
	struct counter cycles;
	int epoll_fd;
	pthread_t thread;
	bool is_running;
	atomic_bool is_stopping;
	/* Guards all below. */
	pthread_mutex_t lock;
	struct thread_events events;
	struct opened_event *by_id;
	struct thread_names names;
	struct stack_decoder *decoder;
	/* Arrays, kept for their memory. */
	uint8_t *bytes;
	const struct perf_event_header **records;
};

static struct error *check_options(const struct capture_options *options)
{
	const struct {
		bool is_given;
		const char *name;
	} privileged[] = {
		{ options->whole_machine, "-a" },
		{ options->cgroup_path, "--cgroup" },
		{ options->off_cpu, "--off-cpu" },
		{ options->allocations, "--alloc" },
		{ options->span_functions, "--span-func" },
		{ options->span_probes, "--span-usdt" },
		{ options->runtime_spans, "--runtime-spans" },
		{ options->unwind == UNWIND_FRAME_POINTERS, "--unwind fp" },
	};
	for (size_t i = 0; i < COUNT_OF(privileged); i++)
		if (privileged[i].is_given)
			return error_new("cannot record with %s: permission denied (run with sudo)",
			                 privileged[i].name);
	return NULL;
}

static struct error *create(const struct capture_parts *parts, void **source)
{
	TRY(check_options(parts->options));
	struct sampled_events chosen;
	TRY(sampled_events_choose(parts, &chosen));
	struct unprivileged *sampler = NEW(struct unprivileged);
	*sampler = (struct unprivileged){ .parts = parts,
		                          .chosen = chosen,
		                          .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		                          .lock = PTHREAD_MUTEX_INITIALIZER,
		                          .decoder = stack_decoder_create(parts) };
	counter_init(&sampler->cycles, chosen.cycles_per_ns);
	parts->session->features |= FEATURE_UNPRIVILEGED;
	sink_notice(
		parts->sink,
		"without root, spans, waits, time in the kernel and stacks past 64 KiB are missing (sudo gives them)");
	*source = sampler;
	return NULL;
}

static void add_sample(struct unprivileged *sampler, const struct perf_event_header *record)
{
	const struct record_origin *origin = perf_record_origin(record);
	const struct opened_event *opened = hmgetp_null(sampler->by_id, origin->event_id);
	struct named_thread *thread = thread_names_find(&sampler->names, origin->pid, origin->tid);
	if (opened && !thread->mark)
		thread->mark = opened->tid;
	/* A thread that started while we attached may have both inherited events and its own. One set counts. */
	if (!opened || thread->mark != opened->tid)
		return;

	const struct event_spec *spec = &sampler->chosen.specs[opened->source];
	struct perf_event_attr attributes = sampled_event_attributes(&sampler->chosen, spec);
	struct perf_sample sample;
	perf_sample_parse(record, attributes.freq, &sample);
	struct event event = { .kind = EVENT_SAMPLE,
		               .source = (uint8_t)opened->source,
		               .weight = attributes.freq ? sample.period : attributes.sample_period };
	if (sampler->parts->session->sources[opened->source].measures_cpu_time)
		event.duration_ns =
			event_spec_is_clock(spec)
				? event.weight
				: counter_weigh(&sampler->cycles, 0, &(struct sample_details){ .period = event.weight })
					  .duration_ns;
	struct record_header header = { .time_ns = origin->time_ns, .thread = thread->identity };
	struct raw_stack stack = { .user = sample.has_user_stack ? &sample.snapshot : NULL,
		                   .is_32_bit = sample.is_32_bit };
	stack_decoder_add(sampler->decoder, &header, &stack, NULL, event);
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(perf_record_origin(*(const struct perf_event_header *const *)left)->time_ns,
	               perf_record_origin(*(const struct perf_event_header *const *)right)->time_ns);
}

static void drain(void *source)
{
	struct unprivileged *sampler = source;
	LOCK_SCOPE(&sampler->lock);
	ARRAY_CLEAR(sampler->bytes);
	ARRAY_CLEAR(sampler->records);
	thread_events_take(&sampler->events, &sampler->bytes);
	processes_catch_up(sampler->parts->processes);
	FOR_EACH_PERF_RECORD(record, sampler->bytes)
		arrput(sampler->records, record);
	ARRAY_SORT(sampler->records, compare_times);
	FOR_EACH(record, sampler->records) {
		if ((*record)->type == PERF_RECORD_SAMPLE)
			add_sample(sampler, *record);
		else if ((*record)->type == PERF_RECORD_LOST)
			sink_count_loss(sampler->parts->sink, LOSS_SAMPLES, CAUSE_FULL_RING,
			                ((const struct lost_record *)*record)->count);
		else if ((*record)->type == PERF_RECORD_THROTTLE)
			sink_count_loss(sampler->parts->sink, LOSS_THROTTLES, CAUSE_STATED, 1);
		else
			thread_names_apply(&sampler->names, *record);
	}
}

static void *keep_draining(void *source)
{
	struct unprivileged *sampler = source;
	while (!sampler->is_stopping) {
		struct epoll_event wakeups[16];
		epoll_wait(sampler->epoll_fd, wakeups, COUNT_OF(wakeups), POLL_INTERVAL_MS);
		drain(sampler);
	}
	return NULL;
}

static struct error *attach(void *source)
{
	struct unprivileged *sampler = source;
	size_t size_bytes = DEFAULT_BUFFER_BYTES;
	while (size_bytes < sampler->parts->options->buffer_bytes)
		size_bytes *= 2;
	TRY(thread_events_init(&sampler->events, size_bytes, size_bytes, sampler->epoll_fd));
	TRY(thread_start(&sampler->thread, "spperf-drain", keep_draining, sampler));
	sampler->is_running = true;
	return NULL;
}

static struct error *follow_thread(void *source, uint32_t tid, bool is_launch)
{
	struct unprivileged *sampler = source;
	const struct capture_options *options = sampler->parts->options;
	LOCK_SCOPE(&sampler->lock);
	for (uint32_t index = 0; index < arrlenu(sampler->chosen.specs); index++) {
		struct perf_event_attr attributes = perf_sample_attributes(
			sampled_event_attributes(&sampler->chosen, &sampler->chosen.specs[index]));
		attributes.disabled = attributes.enable_on_exec = is_launch;
		attributes.inherit_thread = options->no_children;
		attributes.comm = attributes.comm_exec = attributes.task = index == 0;
		size_t first = arrlenu(sampler->events.fds);
		TRY(thread_events_add(&sampler->events, attributes, tid));
		for (size_t i = first; i < arrlenu(sampler->events.fds); i++) {
			struct opened_event opened = { .source = index, .tid = tid };
			ioctl(sampler->events.fds[i], PERF_EVENT_IOC_ID, &opened.key);
			hmputs(sampler->by_id, opened);
		}
	}
	return NULL;
}

static void stop(void *source)
{
	struct unprivileged *sampler = source;
	sampler->is_stopping = true;
	if (sampler->is_running)
		pthread_join(sampler->thread, NULL);
	sampler->is_running = false;
	drain(sampler);
}

static void free_sampler(void *source)
{
	struct unprivileged *sampler = source;
	if (sampler->is_running)
		stop(sampler);
	thread_events_deinit(&sampler->events);
	thread_names_deinit(&sampler->names);
	stack_decoder_free(sampler->decoder);
	cleanup_fd(&sampler->epoll_fd);
	hmfree(sampler->by_id);
	arrfree(sampler->chosen.specs);
	arrfree(sampler->bytes);
	arrfree(sampler->records);
	free(sampler);
}

const struct source_type unprivileged_source = {
	.create = create,
	.attach = attach,
	.follow_thread = follow_thread,
	.flush = drain,
	.stop = stop,
	.free = free_sampler,
};
