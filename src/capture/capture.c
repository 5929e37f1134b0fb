#include "capture/capture.h"

#include <sys/random.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/threads.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/rings.h"
#include "capture/targets.h"
#include "ingest/sink.h"
#include "process/processes.h"
#include "system/privileges.h"
#include "system/restrictions.h"

#define TICK_NS (100 * NS_PER_MS)
#define TICKS_PER_CPU_CHECK 5

/* Span batches tell of moments a little before their own, so mappings outlast the rings' position by this much. */
#define HISTORY_NS NS_PER_SECOND

struct source {
	const struct source_type *type;
	void *state;
};

struct capture {
	struct capture_parts parts;
	struct session session;
	struct bpf_refusal refusal;
	/* By enum source_number. One that is not in use has no state. */
	struct source sources[SOURCE_END];
	bool is_recording;
	uint64_t next_tick_ns;
	unsigned tick_count;
};

/* Points `source` at each source in use that has this callback. */
#define FOR_EACH_SOURCE(source, capture, callback)                                                                     \
	for (const struct source *(source) = (capture)->sources; (source) < (capture)->sources + SOURCE_END;           \
	     (source)++)                                                                                               \
		if ((source)->state && (source)->type->callback)

static void handle_record(void *context, struct stack_decoder *decoder, const struct record_header *record,
                          size_t size_bytes)
{
	const struct source *source = &((struct capture *)context)->sources[RECORD_SOURCE(record->type)];
	source->type->record(source->state, decoder, record, size_bytes);
}

static void handle_mapped_file(void *context, const struct file_mapping *mapped)
{
	struct capture *capture = context;
	FOR_EACH_SOURCE(source, capture, file_mapped)
		source->type->file_mapped(source->state, mapped);
}

static void handle_process_gone(void *context, uint32_t pid)
{
	struct capture *capture = context;
	if (capture->parts.collector)
		collector_remove_target(capture->parts.collector, pid);
	FOR_EACH_SOURCE(source, capture, process_gone)
		source->type->process_gone(source->state, pid);
}

static void describe_machine(struct session *session, const struct capture_options *options)
{
	struct utsname system;
	uname(&system);
	snprintf(session->architecture, sizeof(session->architecture), "%.15s", system.machine);
	snprintf(session->kernel, sizeof(session->kernel), "%s", system.release);
	if (getrandom(&session->id, sizeof(session->id), GRND_INSECURE) < 0)
		session->id = clock_read_ns(CLOCK_REALTIME);
	session->frequency_hz = (uint32_t)options->frequency_hz;
	session->features = options->unwind == UNWIND_FRAME_POINTERS ? FEATURE_FRAME_POINTERS : 0;
}

static struct error *create_collector(struct capture *capture)
{
	struct capture_parts *parts = &capture->parts;
	TRY(collector_create(parts->options, &parts->collector));
	parts->rings = rings_create(parts, handle_record, capture);
	for (struct source *source = capture->sources; source < capture->sources + SOURCE_END; source++) {
		source->type = source_types[source - capture->sources];
		if (source->type)
			TRY(source->type->create(parts, &source->state));
	}
	return collector_load(parts->collector);
}

static void discard_collector(struct capture *capture)
{
	capture_detach(capture);
	collector_free(TAKE(capture->parts.collector));
	memset(capture->sources, 0, sizeof(capture->sources));
	capture->session = (struct session){ 0 };
	describe_machine(&capture->session, capture->parts.options);
}

static struct error *create_sources(struct capture *capture)
{
	struct capture_parts *parts = &capture->parts;
	capture->refusal = bpf_refusal_foresee();
	if (!capture->refusal.cause) {
		struct error *error = create_collector(capture);
		if (error && parts->collector)
			capture->refusal = collector_refusal(parts->collector);
		if (!capture->refusal.cause)
			return error;
		error_free(error);
		discard_collector(capture);
	}
	struct source *sampler = &capture->sources[SOURCE_SAMPLER];
	sampler->type = &perf_source;
	return sampler->type->create(parts, &sampler->state);
}

struct error *capture_create(const struct capture_options *options, const struct sink_output *output,
                             struct capture **out)
{
	TRY(procfs_check());
	AUTO(capture_free) struct capture *capture = NEW(struct capture);
	struct capture_parts *parts = &capture->parts;
	*parts = (struct capture_parts){ .options = options,
		                         .session = &capture->session,
		                         .refusal = &capture->refusal,
		                         .sink = sink_create(options, output) };
	describe_machine(&capture->session, options);

	parts->processes =
		processes_create(parts, (struct process_listener){ capture, handle_mapped_file, handle_process_gone });
	TRY(create_sources(capture));
	AUTO_FREE char *lacking = may_trace() ? lacking_capabilities() : NULL;
	if (lacking)
		sink_notice(parts->sink, "without %s, stacks may be cut short or lack names (run with sudo)", lacking);
	if (lacks_openat2())
		sink_notice(parts->sink,
		            "without openat2(), debug files, perf maps and the programs of processes that end at once "
		            "cannot be opened, so some code may lack names (use Linux 5.6 or later)");
	*out = TAKE(capture);
	return NULL;
}

const struct bpf_refusal *capture_bpf_refusal(const struct capture *capture)
{
	return &capture->refusal;
}

struct error *capture_try_uprobes(struct capture *capture, uint32_t pid)
{
	return collector_try_uprobes(capture->parts.collector, pid);
}

ARRAY(char *) capture_launch_variables(struct capture *capture)
{
	ARRAY(char *) variables = NULL;
	FOR_EACH_SOURCE(source, capture, launch_variable) {
		char *variable = source->type->launch_variable(source->state);
		if (variable)
			arrput(variables, variable);
	}
	return variables;
}

struct error *capture_attach(struct capture *capture, ARRAY(const uint32_t) pids, bool is_launch)
{
	const struct capture_parts *parts = &capture->parts;
	capture->parts.launched_pid = is_launch ? pids[0] : 0;
	if (parts->rings)
		TRY(rings_open(parts->rings));
	TRY(processes_listen(parts->processes));
	FOR_EACH_SOURCE(source, capture, attach)
		TRY(source->type->attach(source->state, parts->launched_pid));
	const struct source *sampler = &capture->sources[SOURCE_SAMPLER];
	TRY(targets_enroll(parts, &(struct thread_follower){ sampler->state, sampler->type->follow_thread }, pids,
	                   is_launch));
	processes_announce(parts->processes);
	FOR_EACH_SOURCE(source, capture, check)
		TRY(source->type->check(source->state, is_launch));
	return NULL;
}

struct error *capture_start(struct capture *capture, const char *target)
{
	struct session *session = &capture->session;
	snprintf(session->target, sizeof(session->target), "%.*s",
	         (int)text_truncated_length(target, strlen(target), sizeof(session->target) - 1), target);
	session->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
	session->start_ns = monotonic_ns();
	sink_start(capture->parts.sink, session);
	if (capture->parts.collector)
		collector_set_start(capture->parts.collector, session->start_ns);
	capture->is_recording = true;
	FOR_EACH_SOURCE(source, capture, start)
		TRY(source->type->start(source->state));
	return NULL;
}

static void collect_losses(const struct capture_parts *parts)
{
	for (enum loss_kind kind = 0; parts->collector && kind < LOSS_KIND_END; kind++)
		for (enum loss_cause cause = 0; cause < CAUSE_END; cause++)
			sink_count_loss(parts->sink, kind, cause, collector_take_losses(parts->collector, kind, cause));
}

static void tick(struct capture *capture)
{
	const struct capture_parts *parts = &capture->parts;
	if (capture->is_recording) {
		collect_losses(parts);
		FOR_EACH_SOURCE(source, capture, tick)
			source->type->tick(source->state);
	}
	uint64_t drained_ns = parts->rings ? rings_drained_ns(parts->rings) : monotonic_ns();
	processes_forget(parts->processes, MAX(drained_ns, HISTORY_NS) - HISTORY_NS);
	bool checks_cpus = parts->collector && ++capture->tick_count % TICKS_PER_CPU_CHECK == 0;
	struct error *error = checks_cpus ? processes_listen(parts->processes) : NULL;
	if (error)
		sink_notice_loss(parts->sink, "new mappings may be missed: %s", error_message(error));
	error_free(error);
	capture->next_tick_ns = monotonic_ns() + TICK_NS;
}

struct error *capture_poll(struct capture *capture, struct pollfd *watched, size_t count, uint64_t timeout_ns)
{
	const struct capture_parts *parts = &capture->parts;
	if (capture->is_recording)
		TRY(sink_open_output(parts->sink));
	AUTO_FREE struct pollfd *all = NEW_ARRAY(struct pollfd, count + 1);
	for (size_t i = 0; i < count; i++)
		all[i] = watched[i];
	all[count] = (struct pollfd){ .fd = processes_fd(parts->processes), .events = POLLIN };
	uint64_t now_ns = monotonic_ns();
	struct timespec timeout = timespec_from_ns(MIN(timeout_ns, MAX(capture->next_tick_ns, now_ns) - now_ns));
	if (ppoll(all, count + 1, &timeout, NULL) < 0 && errno != EINTR)
		return error_from_errno("cannot wait for the targets");
	for (size_t i = 0; i < count; i++)
		watched[i].revents = all[i].revents;

	if (all[count].revents)
		processes_announce(parts->processes);
	if (monotonic_ns() >= capture->next_tick_ns)
		tick(capture);
	return sink_output_error(parts->sink);
}

static void flush_sources(struct capture *capture, bool splits_waits)
{
	processes_announce(capture->parts.processes);
	FOR_EACH_SOURCE(source, capture, flush)
		if (splits_waits || source != &capture->sources[SOURCE_WAITS])
			source->type->flush(source->state);
}

void capture_rotate(struct capture *capture, enum rotation_kind cut)
{
	if (cut == ROTATE_NONE)
		return;
	flush_sources(capture, cut >= ROTATE_PROFILE);
	if (capture->parts.rings)
		rings_flush(capture->parts.rings);
	collect_losses(&capture->parts);
	sink_rotate(capture->parts.sink, cut == ROTATE_FILE);
}

void capture_stop(struct capture *capture)
{
	const struct capture_parts *parts = &capture->parts;
	if (!capture->is_recording)
		return;
	flush_sources(capture, true);
	if (parts->collector)
		collector_set_start(parts->collector, 0);
	sink_end(parts->sink);
	capture->is_recording = false;
	if (parts->rings)
		rings_stop(parts->rings);
	processes_announce_last(parts->processes);
	FOR_EACH_SOURCE(source, capture, stop)
		source->type->stop(source->state);
	collect_losses(parts);
	sink_close(parts->sink);
}

double capture_await_output(struct capture *capture, uint64_t timeout_ns)
{
	return sink_await_output(capture->parts.sink, timeout_ns);
}

void capture_skip_names(struct capture *capture)
{
	sink_skip_names(capture->parts.sink);
}

struct error *capture_output_error(struct capture *capture)
{
	return sink_output_error(capture->parts.sink);
}

void capture_totals(struct capture *capture, struct totals *totals)
{
	sink_totals(capture->parts.sink, totals);
}

/* Each part of it waits for the kernel, so the sources and the collector go side by side. */
static void detach_part(void *context, size_t index)
{
	struct capture *capture = context;
	struct source *source = &capture->sources[index];
	if (index < SOURCE_END && source->state && source->type->free)
		source->type->free(TAKE(source->state));
	else if (index == SOURCE_END && capture->parts.collector)
		collector_detach(capture->parts.collector);
}

void capture_detach(struct capture *capture)
{
	rings_free(TAKE(capture->parts.rings));
	parallel_for(SOURCE_END + 1, detach_part, capture);
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	struct capture_parts *parts = &capture->parts;
	capture_detach(capture);
	processes_free(parts->processes);
	collector_free(parts->collector);
	sink_free(parts->sink);
	free(capture);
}
