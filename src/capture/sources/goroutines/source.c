/*
 * The event source of --runtime-spans for Go programs: the waits of goroutines, and a span for each pause in which the
 * runtime stops the world. bpf/goroutines.bpf.c says how they are measured.
 */

#include "capture/source.h"
#include "base/clock.h"
#include "base/map.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/stack_decoder.h"
#include "capture/sources/goroutines/parked.h"
#include "capture/sources/goroutines/scheduler_points.h"
#include "capture/uprobes/probe_set.h"
#include "ingest/sink.h"
#include "model/go_spans.h"
#include "unwind/machine.h"

/* The async id of the pauses. Only one can be in progress in a process, and no pointer has this value. */
#define PAUSE_ASYNC_ID (UINT64_C(1) << 47 | 2)

/* The sizes of the maps `new_goroutines` and `world_stoppers`. */
#define NEW_GOROUTINE_LIMIT 8192
#define WORLD_STOPPER_LIMIT 1024

/* How often the entries of processes that have ended are deleted. */
#define TICKS_PER_CLEANUP 50

struct gone_process {
	uint32_t key;
};

struct goroutine_source {
	struct sink *sink;
	struct ingest *ingest;
	struct collector_bpf *skeleton;
	struct probe_set *probes;
	/* Without the waits of threads, a goroutine's time in system calls would be missing from its waits. */
	bool records_waits;
	atomic_bool has_scheduler_probes;
	unsigned tick_count;
	MAP(struct gone_process) gone;
};

static void notice_problem(struct goroutine_source *source, const struct located_binary *file, const char *missing,
                           struct error *error)
{
	if (error)
		sink_notice(source->sink, "--runtime-spans: the %s of %s are not recorded, because %s", missing,
		            file->path, error_message(error));
	error_free(error);
}

static struct error *plan(void *context, const struct located_binary *file, struct probe_plan *plan)
{
	struct goroutine_source *source = context;
	if (!binary_is_go(file->binary))
		return NULL;
	AUTO_FUNCTION_LIST struct function_list functions;
	function_list_init(&functions, file->binary);
	AUTO(code_reader_free) struct code_reader *reader = code_reader_create(file->binary, functions.all);
	plan->scope = PROBE_SYSTEM_WIDE_IF_UNSHARED;
	struct error *error = source->records_waits ? plan_goroutine_waits(plan, reader, &functions)
	                                            : error_new("--off-cpu was not given");
	source->has_scheduler_probes |= !error;
	notice_problem(source, file, "goroutines' waits", error);
	notice_problem(source, file, "garbage collections", plan_world_stops(plan, reader, &functions));
	return NULL;
}

static void set_paused(void *context, __attribute__((unused)) uint32_t pid, bool is_paused)
{
	struct goroutine_source *source = context;
	if (is_paused && sink_start_ns(source->sink) != UINT64_MAX)
		sink_notice_loss(source->sink, "--runtime-spans: some waits of goroutines may be missing or too long, "
		                               "because the probes had to be replaced while recording");
}

static struct error *create(const struct source_context *context, void **out)
{
	const struct capture_options *options = context->options;
	if (!options->runtime_spans)
		return NULL;
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	struct goroutine_source *source = *out = NEW(struct goroutine_source);
	source->sink = context->sink;
	source->ingest = context->ingest;
	source->skeleton = skeleton;
	source->records_waits = options->off_cpu || options->requests;
	if (source->records_waits) {
		bpf_map__set_max_entries(skeleton->maps.waiting_goroutines, WAITING_GOROUTINE_LIMIT);
		bpf_map__set_max_entries(skeleton->maps.new_goroutines, NEW_GOROUTINE_LIMIT);
	}
	bpf_map__set_max_entries(skeleton->maps.world_stoppers, WORLD_STOPPER_LIMIT);
	struct uprobe_programs programs = { .perf_event = skeleton->progs.watch_go_scheduler,
		                            .multi = skeleton->progs.watch_go_scheduler_multi };
	struct probe_planner planner = { source, "--runtime-spans", plan, .set_paused = set_paused };
	source->probes =
		probe_set_create(context->sink, context->collector, probe_targets_of(options), programs, planner);
	return NULL;
}

static struct error *attach(void *source, uint32_t launched_pid)
{
	probe_set_attach(((struct goroutine_source *)source)->probes, launched_pid);
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	probe_set_file_mapped(((struct goroutine_source *)source)->probes, mapped);
}

static struct error *check(void *source, __attribute__((unused)) bool is_launch)
{
	return probe_set_check(((struct goroutine_source *)source)->probes);
}

static void add_pause_edge(struct sink *sink, const struct world_record *record)
{
	struct catalog *catalog = sink_lock(sink);
	struct event event = { .time_ns = record->header.time_ns,
		               .kind = record->header.type == RECORD_WORLD_STOP ? EVENT_ASYNC_BEGIN : EVENT_ASYNC_END,
		               .thread = sink_find_thread(sink, &record->header.thread),
		               .id = PAUSE_ASYNC_ID,
		               .goroutine = record->goroutine };
	const char *name = record->is_other ? GO_OTHER_PAUSE_SPAN_NAME : GO_COLLECTION_SPAN_NAME;
	event.site = catalog_add_site(catalog, (struct site){ .name = catalog_add_string(catalog, name) });
	if (record->lost_ns)
		sink_add(sink, &(struct event){ .time_ns = record->lost_ns,
		                                .kind = EVENT_SPAN_GAP,
		                                .thread = event.thread,
		                                .weight = 1 });
	sink_add(sink, &event);
	sink_unlock(sink);
}

static void add_start(struct sink *sink, const struct goroutine_start_record *record)
{
	sink_lock(sink);
	sink_add(sink, &(struct event){ .time_ns = record->header.time_ns,
	                                .kind = EVENT_GOROUTINE_START,
	                                .thread = sink_find_thread(sink, &record->header.thread),
	                                .goroutine = record->goroutine,
	                                .peer_goroutine = record->creator });
	sink_unlock(sink);
}

static void add_with_stack(struct stack_decoder *decoder, const struct stack_record *record, size_t size_bytes)
{
	struct goroutine_wait wait;
	memcpy(&wait, record->words, sizeof(wait));
	struct raw_stack stack = stack_decoder_parse(decoder, record, size_bytes);
	if (record->header.type == RECORD_GOROUTINE_WAKE) {
		stack_decoder_add(decoder, &record->header, &stack, NULL,
		                  (struct event){ .kind = EVENT_GOROUTINE_WAKE, .peer_goroutine = wait.goroutine });
		return;
	}
	/* The other registers are the thread's, and this stack says nothing about how to copy the thread's own. */
	struct snapshot saved = *stack.user;
	set_saved_registers(&saved, stack.user->registers[REGISTER_SP], wait.link_register);
	stack_decoder_add(decoder, &record->header, &(struct raw_stack){ .user = &saved }, NULL,
	                  goroutine_wait_event(&wait));
}

static void record(void *source, struct stack_decoder *decoder, const struct record_header *header, size_t size_bytes)
{
	if (header->type == RECORD_WORLD_STOP || header->type == RECORD_WORLD_START)
		add_pause_edge(((struct goroutine_source *)source)->sink, (const struct world_record *)header);
	else if (header->type == RECORD_GOROUTINE_START)
		add_start(((struct goroutine_source *)source)->sink, (const struct goroutine_start_record *)header);
	else
		add_with_stack(decoder, (const struct stack_record *)header, size_bytes);
}

static bool is_gone(void *source, uint32_t pid)
{
	return map_contains(((struct goroutine_source *)source)->gone, pid);
}

static void forget_gone_processes(struct goroutine_source *source)
{
	if (source->gone)
		parked_goroutines_forget(bpf_map__fd(source->skeleton->maps.waiting_goroutines), is_gone, source);
	map_free(source->gone);
}

static void tick(void *context)
{
	struct goroutine_source *source = context;
	probe_set_tick(source->probes);
	if (++source->tick_count % TICKS_PER_CLEANUP == 0)
		forget_gone_processes(source);
}

static void process_gone(void *context, uint32_t pid)
{
	struct goroutine_source *source = context;
	probe_set_process_gone(source->probes, pid);
	if (source->has_scheduler_probes)
		map_put_entry(source->gone, (struct gone_process){ pid });
}

static void flush(void *context)
{
	struct goroutine_source *source = context;
	if (!source->has_scheduler_probes)
		return;
	forget_gone_processes(source);
	uint64_t now_ns = monotonic_ns();
	uint64_t start_ns = __atomic_exchange_n(&source->skeleton->bss->goroutines_split_ns, now_ns, __ATOMIC_SEQ_CST);
	parked_goroutines_report(bpf_map__fd(source->skeleton->maps.waiting_goroutines), source->ingest, source->sink,
	                         start_ns, now_ns);
}

static void stop(void *context)
{
	struct goroutine_source *source = context;
	probe_set_stop(source->probes);
	if (source->skeleton->bss->unknown_goroutine_count)
		sink_notice_loss(
			source->sink,
			"--runtime-spans: waits and pauses of a Go program are missing, because spperf does not "
			"know the layout of its goroutines (it knows Go 1.19 to 1.26)");
}

static void free_source(void *context)
{
	struct goroutine_source *source = context;
	probe_set_free(source->probes);
	map_free(source->gone);
	free(source);
}

const struct source_type goroutines_source = {
	.create = create,
	.attach = attach,
	.file_mapped = file_mapped,
	.check = check,
	.record = record,
	.tick = tick,
	.process_gone = process_gone,
	.flush = flush,
	.stop = stop,
	.free = free_source,
};
