/* The event source for --alloc. bpf/allocations.bpf.c says how allocations are sampled. */
#include <bpf/bpf.h>

#include "base/map.h"
#include "bpf/probe_records.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/stack_decoder.h"
#include "capture/source.h"
#include "capture/sources/probed/allocators.h"
#include "capture/uprobes/probe_set.h"
#include "ingest/sink.h"
#include "unwind/machine.h"

/* Removing the blocks of ended processes means walking all live blocks, so it is done in batches, this far apart. */
#define TICKS_PER_SWEEP 50

struct ended_process {
	uint32_t key;
};

struct allocations {
	struct collector *collector;
	struct sink *sink;
	uint64_t interval_bytes;
	struct probe_set *probes;
	struct debug_search *debug_search;
	bool has_return_probes;
	bool has_allocator;
	unsigned tick_count;
	/* The processes that have ended since the last sweep. */
	MAP(struct ended_process) ended_pids;
};

/* Whether the plan probes a return instruction on x86-64, where the kernel has to single-step it. */
static bool probes_stepped_return(const struct probe_plan *plan)
{
	FOR_EACH(point, plan->points)
		if (!HAS_LINK_REGISTER && ((union function_cookie){ point->cookie }).flags & AT_RETURN)
			return true;
	return false;
}

static struct error *plan(void *context, const struct located_binary *file, struct probe_plan *plan)
{
	struct allocations *allocations = context;
	AUTO_FUNCTION_LIST struct function_list functions;
	function_list_init(&functions, file->binary);
	/*
	 * Libraries and dynamic programs export their allocator. Only a static program needs its debug file to find it.
	 */
	if (!functions.all)
		function_list_complete(&functions, allocations->debug_search, file);
	plan->scope = PROBE_PER_PROCESS;
	TRY(error_prefix(allocators_plan(&functions, allocations->has_return_probes, plan, &allocations->has_allocator),
	                 "%s", file->path));
	if (probes_stepped_return(plan))
		sink_notice(allocations->sink,
		            "--alloc: some allocations in %s have their return instruction probed, which in a virtual "
		            "machine can cost 15 microseconds each",
		            file->path);
	return NULL;
}

static struct error *create(const struct source_context *context, void **source)
{
	const struct capture_options *options = context->options;
	if (!options->allocations)
		return NULL;
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	skeleton->rodata->allocation_interval_bytes = options->allocation_interval_bytes;
	bpf_map__set_max_entries(skeleton->maps.live_blocks, LIVE_BLOCK_LIMIT);
	context->session->features |= FEATURE_ALLOCATIONS;

	struct allocations *allocations = *source = NEW(struct allocations);
	struct uprobe_programs programs = { skeleton->progs.watch_allocator, skeleton->progs.watch_allocator_multi,
		                            skeleton->progs.watch_allocator_session };
	allocations->collector = context->collector;
	allocations->sink = context->sink;
	allocations->interval_bytes = options->allocation_interval_bytes;
	allocations->has_return_probes = uprobes_may_probe_returns();
	allocations->probes = probe_set_create(context->sink, context->collector, probe_targets_of(options), programs,
	                                       (struct probe_planner){ allocations, "--alloc", plan, NULL });
	allocations->debug_search =
		debug_search_create(options->debug_directories, arrlenu(options->debug_directories));
	return NULL;
}

static struct error *attach(void *source, uint32_t launched_pid)
{
	probe_set_attach(((struct allocations *)source)->probes, launched_pid);
	return NULL;
}

static void file_mapped(void *source, const struct file_mapping *mapped)
{
	probe_set_file_mapped(((struct allocations *)source)->probes, mapped);
}

static struct error *check(void *source, __attribute__((unused)) bool is_launch)
{
	struct allocations *allocations = source;
	TRY(probe_set_check(allocations->probes));
	/*
	 * Having no files at all is no error here: a cgroup may still be empty, and a missing command is reported
	 * later.
	 */
	if (!allocations->has_allocator && probe_set_first_binaries(allocations->probes))
		return error_new(
			"--alloc: the target has no malloc (a static program needs its symbols, or --debug-dir; "
			"Go and other runtimes that keep their own heap are not covered)");
	sink_notice(
		allocations->sink,
		"--alloc slows the target by 1 to 2 microseconds for each allocation and each free, which adds 30%% "
		"at 100,000 allocations a second on one thread");
	return NULL;
}

static void add_release(struct sink *sink, const struct release_record *record)
{
	sink_lock(sink);
	sink_add(sink, &(struct event){ .time_ns = record->header.time_ns,
	                                .kind = EVENT_FREE,
	                                .thread = sink_thread(sink, &record->header.thread),
	                                .id = record->address });
	sink_unlock(sink);
}

/* The stack's innermost frame is the allocator's caller, wherever in the allocator the probe was. */
static void add_allocation(const struct allocations *allocations, struct stack_decoder *decoder,
                           const struct stack_record *record, size_t size_bytes)
{
	struct raw_stack stack = stack_decoder_parse(decoder, record, size_bytes);
	struct snapshot returned;
	if (stack.user && record->words[ALLOCATION_RETURN_ADDRESS]) {
		returned = *stack.user;
		returned.pc = record->words[ALLOCATION_RETURN_ADDRESS];
		returned.registers[REGISTER_SP] += CALL_PUSHES_BYTES;
		stack.user = &returned;
	}
	stack.is_after_call = true;
	struct event event = {
		.kind = EVENT_ALLOCATE,
		.id = record->words[ALLOCATION_ADDRESS],
		.weight = MAX(record->words[ALLOCATION_SIZE], allocations->interval_bytes),
	};
	stack_decoder_add(decoder, &record->header, &stack, NULL, event);
}

static void record(void *source, struct stack_decoder *decoder, const struct record_header *header, size_t size_bytes)
{
	struct allocations *allocations = source;
	if (header->type == RECORD_RELEASE)
		add_release(allocations->sink, (const struct release_record *)header);
	else
		add_allocation(allocations, decoder, (const struct stack_record *)header, size_bytes);
}

static void sweep_blocks(struct allocations *allocations)
{
	int map = bpf_map__fd(collector_skeleton(allocations->collector)->maps.live_blocks);
	struct block_key keys[1024];
	uint8_t values[COUNT_OF(keys)];
	uint32_t position = 0;
	for (bool has_more = true; has_more;) {
		uint32_t count = COUNT_OF(keys);
		has_more = bpf_map_lookup_batch(map, &position, &position, keys, values, &count, NULL) == 0;
		for (uint32_t i = 0; i < count && (has_more || errno == ENOENT); i++)
			if (map_contains(allocations->ended_pids, keys[i].pid))
				bpf_map_delete_elem(map, &keys[i]);
	}
	map_free(allocations->ended_pids);
}

static void tick(void *source)
{
	struct allocations *allocations = source;
	probe_set_tick(allocations->probes);
	if (allocations->ended_pids && ++allocations->tick_count % TICKS_PER_SWEEP == 0)
		sweep_blocks(allocations);
}

static void process_gone(void *source, uint32_t pid)
{
	struct allocations *allocations = source;
	probe_set_process_gone(allocations->probes, pid);
	map_put_entry(allocations->ended_pids, (struct ended_process){ pid });
}

static void stop(void *source)
{
	probe_set_stop(((struct allocations *)source)->probes);
}

static void free_allocations(void *source)
{
	struct allocations *allocations = source;
	probe_set_free(allocations->probes);
	debug_search_free(allocations->debug_search);
	map_free(allocations->ended_pids);
	free(allocations);
}

const struct source_type allocations_source = {
	.create = create,
	.attach = attach,
	.file_mapped = file_mapped,
	.check = check,
	.record = record,
	.tick = tick,
	.process_gone = process_gone,
	.stop = stop,
	.free = free_allocations,
};
