#include "capture/capture.h"

#include <sys/random.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/threads.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/cpu_rings.h"
#include "capture/command_lines.h"
#include "capture/cpu_time/check.h"
#include "capture/perf/process_changes.h"
#include "capture/sources/sources.h"
#include "capture/targets.h"
#include "ingest/ingest.h"
#include "model/command_notice.h"
#include "process/live_system.h"
#include "system/privileges.h"
#include "system/restrictions.h"

#define TICK_NS (100 * NS_PER_MS)
#define TICKS_PER_CPU_CHECK 5

/*
 * A batch of markers holds events from a little before it was sent, so a mapping is remembered for this long after it
 * has been unmapped.
 */
#define HISTORY_NS NS_PER_SECOND

struct active_source {
	const struct source_type *type;
	void *state;
};

struct capture {
	const struct capture_options *options;
	struct session session;
	struct process_changes *changes;
	struct ingest *ingest;
	struct process_times *times;
	struct cpu_time_check *check;
	/* NULL with --no-command-lines. */
	struct command_lines *command_lines;
	/* The child that runs the launched command, or 0. */
	uint32_t launched_pid;
	/* These two are NULL if BPF cannot be used, and `refusal` then says why. */
	struct collector *collector;
	struct cpu_rings *rings;
	struct bpf_refusal refusal;
	/* Indexed by enum source_number. A source that is not in use has no state. */
	struct active_source sources[SOURCE_END];
	bool is_recording;
	uint64_t next_tick_ns;
	unsigned tick_count;
};

/* Points `source` at each source that is in use and has this callback. */
#define FOR_EACH_SOURCE(source, capture, callback)                                                                     \
	for (const struct active_source *(source) = (capture)->sources; (source) < (capture)->sources + SOURCE_END;    \
	     (source)++)                                                                                               \
		if ((source)->state && (source)->type->callback)

static void handle_record(void *context, struct stack_decoder *decoder, const struct record_header *record,
                          size_t size_bytes)
{
	const struct active_source *source = &((struct capture *)context)->sources[RECORD_SOURCE(record->type)];
	source->type->record(source->state, decoder, record, size_bytes);
}

static void handle_drained(void *context, uint64_t time_ns)
{
	struct capture *capture = context;
	FOR_EACH_SOURCE(source, capture, drained)
		source->type->drained(source->state, time_ns);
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
	if (capture->collector)
		collector_remove_target(capture->collector, pid);
	if (capture->command_lines)
		command_lines_forget(capture->command_lines, pid);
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

static struct error *create_source(struct capture *capture, enum source_number number, const struct source_type *type)
{
	struct source_context context = { .options = capture->options,
		                          .session = &capture->session,
		                          .collector = capture->collector,
		                          .rings = capture->rings,
		                          .refusal = &capture->refusal,
		                          .ingest = capture->ingest,
		                          .processes = ingest_processes(capture->ingest),
		                          .sink = ingest_sink(capture->ingest),
		                          .times = capture->times,
		                          .command_lines = capture->command_lines };
	capture->sources[number].type = type;
	return type->create(&context, &capture->sources[number].state);
}

static struct error *create_bpf_sources(struct capture *capture)
{
	const struct capture_options *options = capture->options;
	TRY(collector_create(options, &capture->collector));
	struct ring_sizing sizing = { options->buffer_bytes, options->frequency_hz, options->is_low_memory };
	capture->rings = cpu_rings_create(capture->collector, capture->ingest, sizing,
	                                  (struct record_handler){ capture, handle_record, handle_drained });
	for (enum source_number number = 0; number < SOURCE_END; number++)
		TRY(create_source(capture, number, source_types[number]));
	return collector_load(capture->collector);
}

static void discard_bpf_sources(struct capture *capture)
{
	capture_detach(capture);
	collector_free(TAKE(capture->collector));
	memset(capture->sources, 0, sizeof(capture->sources));
	capture->session = (struct session){ 0 };
	describe_machine(&capture->session, capture->options);
}

/* Uses BPF if the kernel allows it, and otherwise falls back to perf_event alone. */
static struct error *create_sources(struct capture *capture)
{
	capture->refusal = bpf_refusal_before_load();
	if (!capture->refusal.cause) {
		struct error *error = create_bpf_sources(capture);
		if (error && capture->collector)
			capture->refusal = collector_refusal(capture->collector);
		if (!capture->refusal.cause)
			return error;
		error_free(error);
		discard_bpf_sources(capture);
	}
	return create_source(capture, SOURCE_SAMPLER, &perf_source);
}

static ARRAY(const struct process_change) take_changes(void *context)
{
	struct capture *capture = context;
	ARRAY(const struct process_change) changes = process_changes_take(capture->changes);
	process_times_apply_changes(capture->times, changes);
	return changes;
}

struct error *capture_create(const struct capture_options *options, const struct sink_output *output,
                             struct capture **out)
{
	TRY(procfs_check());
	AUTO(capture_free) struct capture *capture = NEW(struct capture);
	capture->options = options;
	describe_machine(&capture->session, options);
	capture->changes = process_changes_create(options->buffer_bytes);
	capture->times = process_times_create(options, &capture->session);
	capture->ingest = ingest_create(&(struct ingest_settings){
		.output = *output,
		.memory = options->memory,
		.system = &live_system,
		.changes = { capture, take_changes },
		.listener = { capture, handle_mapped_file, handle_process_gone },
		.ignores_children = options->no_children,
		.debug_directories = options->debug_directories,
		.kallsyms_path = "/proc/kallsyms",
		.runtimes = supported_runtimes,
	});
	if (!options->no_command_lines)
		capture->command_lines = command_lines_create(ingest_sink(capture->ingest));
	TRY(create_sources(capture));
	capture->check =
		cpu_time_check_create(options, &capture->session, capture->times, ingest_sink(capture->ingest));
	AUTO_FREE char *lacking = has_tracing_capabilities() ? missing_capabilities() : NULL;
	if (lacking)
		sink_notice(ingest_sink(capture->ingest),
		            "without %s, stacks may be truncated or lack names (run with sudo)", lacking);
	if (lacks_openat2())
		sink_notice(ingest_sink(capture->ingest),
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
	return collector_try_uprobes(capture->collector, pid);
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

static struct error *follow_thread(void *context, uint32_t tid, bool is_launch)
{
	struct capture *capture = context;
	TRY(process_changes_listen_to_thread(capture->changes, tid, is_launch));
	const struct active_source *sampler = &capture->sources[SOURCE_SAMPLER];
	return sampler->type->follow_thread(sampler->state, tid, is_launch);
}

struct error *capture_attach(struct capture *capture, ARRAY(const uint32_t) pids, bool is_launch)
{
	const struct capture_options *options = capture->options;
	if (capture->rings)
		TRY(cpu_rings_open(capture->rings));
	TRY(ingest_start(capture->ingest, capture->collector != NULL));
	if (capture->command_lines)
		TRY(command_lines_start(capture->command_lines));
	bool sees_machine = capture->collector || options->whole_machine || options->cgroup_path;
	TRY(sees_machine ? process_changes_listen_to_machine(capture->changes)
	                 : process_changes_prepare_for_threads(capture->changes));
	capture->launched_pid = is_launch ? pids[0] : 0;
	FOR_EACH_SOURCE(source, capture, attach)
		TRY(source->type->attach(source->state, capture->launched_pid));
	TRY(targets_enroll(options,
	                   (struct target_follower){ capture->collector, follow_thread, capture, capture->times,
	                                             capture->command_lines },
	                   ingest_processes(capture->ingest), pids, is_launch));
	processes_announce(ingest_processes(capture->ingest));
	FOR_EACH_SOURCE(source, capture, check)
		TRY(source->type->check(source->state, is_launch));
	return NULL;
}

void capture_start(struct capture *capture, const char *target)
{
	struct session *session = &capture->session;
	snprintf(session->target, sizeof(session->target), "%.*s",
	         (int)text_truncated_length(target, strlen(target), sizeof(session->target) - 1), target);
	session->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
	session->start_ns = monotonic_ns();
	sink_start(ingest_sink(capture->ingest), session);
	if (capture->collector)
		collector_set_start(capture->collector, session->start_ns);
	process_times_read(capture->times);
	capture->is_recording = true;
}

static void collect_losses(const struct capture *capture)
{
	for (enum loss_kind kind = 0; capture->collector && kind < LOSS_KIND_END; kind++)
		for (enum loss_cause cause = 0; cause < CAUSE_END; cause++)
			sink_count_loss(ingest_sink(capture->ingest), kind, cause,
			                collector_take_losses(capture->collector, kind, cause));
}

static void tick(struct capture *capture)
{
	if (capture->is_recording) {
		collect_losses(capture);
		FOR_EACH_SOURCE(source, capture, tick)
			source->type->tick(source->state);
	}
	uint64_t drained_ns = capture->rings ? cpu_rings_drained_ns(capture->rings) : monotonic_ns();
	if (capture->is_recording)
		cpu_time_check_tick(capture->check, drained_ns);
	uint64_t handled_ns = MAX(drained_ns, HISTORY_NS) - HISTORY_NS;
	if (capture->command_lines)
		command_lines_tick(capture->command_lines, handled_ns);
	ingest_forget(capture->ingest, handled_ns);
	bool checks_cpus = ++capture->tick_count % TICKS_PER_CPU_CHECK == 0;
	struct error *error = checks_cpus ? process_changes_refresh_cpus(capture->changes) : NULL;
	if (error)
		sink_notice_loss(ingest_sink(capture->ingest), "new mappings may be missed: %s", error_message(error));
	error_free(error);
	capture->next_tick_ns = monotonic_ns() + TICK_NS;
}

struct error *capture_poll(struct capture *capture, struct pollfd *watched, size_t count, uint64_t timeout_ns)
{
	if (capture->is_recording)
		TRY(ingest_open_output(capture->ingest));
	AUTO_FREE struct pollfd *all = NEW_ARRAY(struct pollfd, count + 2);
	for (size_t i = 0; i < count; i++)
		all[i] = watched[i];
	struct pollfd *changes = &all[count], *opened_files = changes + 1;
	*changes = (struct pollfd){ .fd = process_changes_fd(capture->changes), .events = POLLIN };
	*opened_files = (struct pollfd){ .fd = processes_fd(ingest_processes(capture->ingest)), .events = POLLIN };
	uint64_t now_ns = monotonic_ns();
	struct timespec timeout = timespec_from_ns(MIN(timeout_ns, MAX(capture->next_tick_ns, now_ns) - now_ns));
	if (ppoll(all, count + 2, &timeout, NULL) < 0 && errno != EINTR)
		return error_from_errno("cannot wait for the targets");
	for (size_t i = 0; i < count; i++)
		watched[i].revents = all[i].revents;

	if (changes->revents)
		process_changes_acknowledge(capture->changes);
	if (changes->revents || opened_files->revents)
		processes_announce(ingest_processes(capture->ingest));
	if (monotonic_ns() >= capture->next_tick_ns)
		tick(capture);
	return ingest_output_error(capture->ingest);
}

static void flush_sources(struct capture *capture, bool splits_waits)
{
	processes_announce(ingest_processes(capture->ingest));
	FOR_EACH_SOURCE(source, capture, flush)
		if (splits_waits ||
		    (source != &capture->sources[SOURCE_WAITS] && source != &capture->sources[SOURCE_GOROUTINES]))
			source->type->flush(source->state);
}

void capture_rotate(struct capture *capture, enum rotation_kind kind)
{
	if (kind == ROTATE_NONE)
		return;
	bool compares = kind >= ROTATE_PROFILE || cpu_time_check_is_overdue(capture->check);
	if (compares)
		process_times_read(capture->times);
	flush_sources(capture, kind >= ROTATE_PROFILE);
	if (capture->rings)
		cpu_rings_flush(capture->rings);
	collect_losses(capture);
	if (compares)
		cpu_time_check_compare(capture->check, false);
	ingest_rotate(capture->ingest, kind == ROTATE_FILE);
}

void capture_stop(struct capture *capture)
{
	if (!capture->is_recording)
		return;
	if (capture->launched_pid && procfs_live_thread(capture->launched_pid))
		sink_notice(ingest_sink(capture->ingest), COMMAND_STILL_RUNNING_NOTICE);
	flush_sources(capture, true);
	process_times_read(capture->times);
	if (capture->collector)
		collector_set_start(capture->collector, 0);
	sink_end(ingest_sink(capture->ingest));
	capture->is_recording = false;
	if (capture->rings)
		cpu_rings_stop(capture->rings);
	processes_announce_last(ingest_processes(capture->ingest));
	FOR_EACH_SOURCE(source, capture, stop)
		source->type->stop(source->state);
	if (capture->command_lines)
		command_lines_stop(capture->command_lines);
	collect_losses(capture);
	cpu_time_check_compare(capture->check, true);
	if (capture->launched_pid)
		cpu_time_check_notice_daemon(capture->check, capture->launched_pid);
	ingest_close(capture->ingest);
}

double capture_await_output(struct capture *capture, uint64_t timeout_ns)
{
	return ingest_await_output(capture->ingest, timeout_ns);
}

void capture_skip_symbolization(struct capture *capture)
{
	ingest_skip_symbolization(capture->ingest);
}

struct error *capture_output_error(struct capture *capture)
{
	return ingest_output_error(capture->ingest);
}

void capture_totals(struct capture *capture, struct totals *totals)
{
	sink_totals(ingest_sink(capture->ingest), totals);
}

/*
 * Each detach waits for the kernel, so all sources and the collector detach in parallel. The last index is the
 * collector.
 */
static void detach_part(void *context, size_t index)
{
	struct capture *capture = context;
	struct active_source *source = &capture->sources[index];
	if (index < SOURCE_END && source->state && source->type->free)
		source->type->free(TAKE(source->state));
	else if (index == SOURCE_END && capture->collector)
		collector_detach(capture->collector);
}

void capture_detach(struct capture *capture)
{
	if (capture->rings)
		cpu_rings_stop(capture->rings);
	parallel_for(SOURCE_END + 1, detach_part, capture);
	cpu_rings_free(TAKE(capture->rings));
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	capture_detach(capture);
	command_lines_free(capture->command_lines);
	/*
	 * The pipeline may still unwind stacks that it has deferred, which writes stack hints into the collector's
	 * memory. So the pipeline is freed before the collector.
	 */
	ingest_free(capture->ingest);
	cpu_time_check_free(capture->check);
	process_times_free(capture->times);
	process_changes_free(capture->changes);
	collector_free(capture->collector);
	free(capture);
}
