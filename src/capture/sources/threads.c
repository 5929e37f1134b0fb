/* The source that follows forks and execs in the kernel, and reports the ends of threads. */
#include <bpf/bpf.h>

#include "base/array.h"
#include "base/units.h"
#include "capture/bpf/collector.h"
#include "capture/source.h"
#include "ingest/sink.h"

/* See bpf/thread_state.h. */
static void size_thread_states(struct collector_bpf *skeleton, const struct capture_options *options)
{
	if (options->allocations)
		bpf_map__set_max_entries(skeleton->maps.allocating_threads, PROBED_THREAD_LIMIT);
	if (arrlen(options->span_functions))
		bpf_map__set_max_entries(skeleton->maps.call_stacks, PROBED_THREAD_LIMIT);
	if (arrlen(options->span_probes) || options->runtime_spans)
		bpf_map__set_max_entries(skeleton->maps.span_stacks, PROBED_THREAD_LIMIT);
}

static struct error *create(const struct capture_parts *parts, void **source)
{
	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	bool follows_processes = skeleton->rodata->settings.scope == SCOPE_PROCESSES;
	size_thread_states(skeleton, parts->options);
	bpf_program__set_autoload(skeleton->progs.follow_fork, follows_processes);
	bpf_program__set_autoload(skeleton->progs.follow_exec_again, follows_processes);
	bpf_program__set_autoload(skeleton->progs.follow_exec, true);
	bpf_program__set_autoload(skeleton->progs.follow_exit, true);
	*source = (void *)parts;
	return NULL;
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	const struct capture_parts *parts = source;
	struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	if (bpf_program__autoload(skeleton->progs.follow_fork)) {
		TRY(collector_attach(parts->collector, skeleton->progs.follow_fork));
		TRY(collector_attach(parts->collector, skeleton->progs.follow_exec_again));
	}
	TRY(collector_attach(parts->collector, skeleton->progs.follow_exec));
	return collector_attach(parts->collector, skeleton->progs.follow_exit);
}

static void record(void *source, struct stack_decoder *decoder, const struct record_header *header, size_t size_bytes)
{
	(void)decoder, (void)size_bytes;
	struct sink *sink = ((const struct capture_parts *)source)->sink;
	struct catalog *catalog = sink_lock(sink);
	/* After exec the kernel has only the new program's name, so the record's is not used. */
	struct thread thread = { .pid = header->thread.pid,
		                 .tid = header->thread.tid,
		                 .start_time = header->thread.start_time };
	thread_id id = catalog_add_thread(catalog, thread);
	if (!catalog_thread(catalog, id)->name)
		sink_thread(sink, &header->thread);
	sink_add(sink, &(struct event){ .time_ns = header->time_ns, .kind = EVENT_THREAD_EXIT, .thread = id });
	sink_unlock(sink);
}

/* How often the kernel did not run a program because that CPU was already inside it. */
static uint64_t skipped_runs(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size_bytes = sizeof(info);
	bool is_known = bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size_bytes) == 0;
	return is_known ? info.recursion_misses : 0;
}

/* No sample, span or wait is missing for want of a thread's end, so these are notices and not losses. */
static void stop(void *source)
{
	static const char effect[] = "spans that were open there are closed at the end of the recording";
	const struct capture_parts *parts = source;
	const struct collector_bpf *skeleton = collector_skeleton(parts->collector);
	uint64_t count = skeleton->bss->unreported_thread_ends;
	if (count)
		sink_notice(parts->sink, "the ring had no room for %s thread exit%s: %s (raise --buffer-size)",
		            format_count(count).text, plural(count), effect);
	count = skipped_runs(skeleton->progs.follow_exit) + skipped_runs(skeleton->progs.follow_exec);
	if (count)
		sink_notice(parts->sink, "the kernel was too busy to report %s thread exit%s on this machine: %s",
		            format_count(count).text, plural(count), effect);
}

const struct source_type threads_source = { .create = create, .attach = attach, .record = record, .stop = stop };
