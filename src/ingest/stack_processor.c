#include "ingest/stack_processor.h"

#include "ingest/jit_view.h"
#include "ingest/stack_interner.h"

/* One level of the catalog's depth is kept for the root of a truncated stack. */
#define FRAME_LIMIT (CATALOG_DEPTH_LIMIT - 1)
#define USER_FRAME_LIMIT (FRAME_LIMIT - STACK_KERNEL_FRAME_LIMIT)

/*
 * The most mappings that the unwinding of one stack may enter. One that is among the last RECENT_REGION_COUNT is not
 * counted again.
 */
#define VISITED_REGION_LIMIT (4 * USER_FRAME_LIMIT)
#define RECENT_REGION_COUNT 16

/* A mapping that the unwinder has entered. */
struct visited_region {
	/* It is the first member, so that an unwound frame's region leads back to this struct. */
	struct code_region region;
	const struct mapping *mapping;
	struct code_file *file;
	/* The serial number of the file's unwind table at that moment. It changes when more of the table is loaded. */
	uint32_t table_serial;
};

struct stack_processor {
	struct processes *processes;
	struct table_loader *loader;
	struct runtime_settings runtimes;
	struct sink *sink;
	struct unwinder *unwinder;
	struct stack_interner *interner;
	struct code_file *kernel;
	/* The module of a sample whose pc lies in no known mapping. */
	struct code_file *unmapped;

	/* The members below describe the stack that is being processed. */
	const struct stack_event *event;
	const struct address_space *space;
	/* Innermost first. */
	ARRAY(struct code_address) frames;
	ARRAY(struct runtime_frame) runtime_frames;
	struct jit_view jit;
	size_t visited_count;
	struct visited_region visited[VISITED_REGION_LIMIT];
};

struct stack_processor *stack_processor_create(struct processes *processes, struct table_loader *loader,
                                               struct runtime_settings runtimes, struct sink *sink)
{
	struct stack_processor *processor = NEW(struct stack_processor);
	processor->processes = processes;
	processor->loader = loader;
	processor->runtimes = runtimes;
	processor->sink = sink;
	processor->unwinder = unwinder_create(USER_FRAME_LIMIT);
	processor->interner = stack_interner_create(sink);
	processor->kernel = code_file_create(MODULE_KERNEL, "[kernel]", NULL, NULL);
	processor->unmapped = code_file_create(MODULE_JIT, "[unmapped]", NULL, NULL);
	return processor;
}

void stack_processor_free(struct stack_processor *processor)
{
	if (!processor)
		return;
	unwinder_free(processor->unwinder);
	stack_interner_free(processor->interner);
	code_file_release(processor->kernel);
	code_file_release(processor->unmapped);
	jit_view_deinit(&processor->jit);
	arrfree(processor->frames);
	arrfree(processor->runtime_frames);
	free(processor);
}

static struct jit_copy copy_jit_code(void *context, const struct code_region *region, uint64_t address)
{
	struct stack_processor *processor = context;
	return jit_view_copy(&processor->jit, ((const struct visited_region *)region)->file, region, address);
}

static const struct code_region *find_recent_region(const struct stack_processor *processor,
                                                    const struct mapping *mapping)
{
	for (size_t age = 1; age <= MIN(processor->visited_count, RECENT_REGION_COUNT); age++) {
		const struct visited_region *visited = &processor->visited[processor->visited_count - age];
		if (visited->mapping == mapping)
			return &visited->region;
	}
	return NULL;
}

static const struct code_region *find_code(void *context, uint64_t address)
{
	struct stack_processor *processor = context;
	const struct mapping *mapping = address_space_find(processor->space, address, processor->event->event.time_ns);
	if (!mapping)
		return NULL;
	const struct code_region *recent = find_recent_region(processor, mapping);
	if (recent || processor->visited_count == COUNT_OF(processor->visited))
		return recent;
	struct unwind_table *table = file_state_of(mapping->file)->table;
	struct visited_region *visited = &processor->visited[processor->visited_count++];
	*visited = (struct visited_region){
		.region = { mapping->range.start, mapping->range.end, mapping->range.bias, table,
		            !table && processor->jit.reader ? copy_jit_code : NULL },
		.mapping = mapping,
		.file = mapping->file,
		.table_serial = table ? unwind_table_serial(table) : 0,
	};
	return &visited->region;
}

/* Returns a file at which the unwinder may have stopped only because the file had not been read yet, or NULL. */
static struct code_file *find_unready_file(const struct stack_processor *processor)
{
	for (size_t i = processor->visited_count; i-- > 0;) {
		const struct visited_region *visited = &processor->visited[i];
		const struct unwind_table *table = visited->region.table;
		if (table && (!file_is_ready(visited->file) || unwind_table_serial(table) != visited->table_serial))
			return visited->file;
	}
	return processor->jit.awaited;
}

static void add_frame(struct stack_processor *processor, struct code_file *file, uint64_t address, uint32_t generation)
{
	arrput(processor->frames, ((struct code_address){ file, address, generation }));
}

/* Adds the frames that a runtime has for a native frame. Returns whether the native frame is kept too. */
static bool add_runtime_frames(struct stack_processor *processor, struct code_file *runtime_file,
                               const struct native_frame *native)
{
	const struct file_state *state = file_state_of(runtime_file);
	ARRAY_CLEAR(processor->runtime_frames);
	bool keeps_native = state->runtime->merge_frame(state->runtime_state, native, &processor->runtime_frames);
	FOR_EACH(frame, processor->runtime_frames)
		add_frame(processor, runtime_file, frame->address, frame->generation);
	return keeps_native;
}

static void add_user_frame(struct stack_processor *processor, struct unwound_stack unwound, size_t index)
{
	const struct stack_event *event = processor->event;
	const struct unwound_frame *frame = &unwound.frames[index];
	struct code_file *file = ((const struct visited_region *)frame->region)->file;
	uint64_t address = frame->address - (event->stack.is_after_call && index == 0) - frame->region->bias;
	if (file->kind == MODULE_JIT)
		file_attach_runtime(file, processor->runtimes);
	struct code_file *runtime_file = file_state_of(file)->runtime_file;
	if (runtime_file) {
		struct native_frame native = { .pid = event->thread.pid,
			                       .time_ns = event->event.time_ns,
			                       .snapshot = event->stack.user,
			                       .address = address,
			                       .sp = frame->sp,
			                       .caller_sp = index + 1 < unwound.count ? frame[1].sp : UINT64_MAX };
		if (!add_runtime_frames(processor, runtime_file, &native))
			return;
	}
	add_frame(processor, file, address, file->generation);
}

static void add_unwound_stack(struct stack_processor *processor, struct unwound_stack unwound)
{
	for (size_t i = 0; i < unwound.count && arrlen(processor->frames) <= FRAME_LIMIT; i++)
		add_user_frame(processor, unwound, i);
	if (!arrlen(processor->frames))
		add_frame(processor, processor->unmapped, 0, 0);
	/* The frames of runtimes can make a stack deeper than the unwinder's limit. */
	bool is_too_deep = arrlen(processor->frames) > FRAME_LIMIT;
	if (is_too_deep)
		ARRAY_TRUNCATE(processor->frames, FRAME_LIMIT);
	stack_interner_add(processor->interner, processor->event, processor->frames, unwound.complete && !is_too_deep);
}

/*
 * Unwinds the stack. If unwinding stopped at a file that is not ready, returns a new reference to that file, and adds
 * the event to the sink only if `is_last_try` is set. The caller has locked the process table.
 */
static struct code_file *process_user_stack(struct stack_processor *processor, bool is_last_try)
{
	const struct raw_stack *stack = &processor->event->stack;
	processor->visited_count = 0;
	processor->jit.reader = table_loader_jit_reader(processor->loader);
	processor->jit.event = processor->event;
	unwinder_advance_time(processor->unwinder, processor->event->event.time_ns);
	struct unwound_stack unwound = unwinder_run(processor->unwinder, stack->user, find_code, processor);
	struct code_file *unready = unwound.complete ? NULL : find_unready_file(processor);
	if (!unwound.complete && !unready && !is_last_try)
		unready = jit_view_renew(&processor->jit);
	jit_view_clear(&processor->jit);
	if (unready)
		table_loader_request(processor->loader, code_file_retain(unready));
	if (unready && !is_last_try)
		return unready;
	if (stack->feedback.learn && !unready)
		stack->feedback.learn(stack->feedback.context, processor->event->thread.pid, stack->user,
		                      stack->feedback.guessed_top, &unwound);
	add_unwound_stack(processor, unwound);
	return unready;
}

struct code_file *stack_processor_try(struct stack_processor *processor, const struct stack_event *event,
                                      bool is_last_try)
{
	const struct raw_stack *stack = &event->stack;
	ARRAY_CLEAR(processor->frames);
	/* Subtracting 1 moves a return address into its call instruction. */
	for (size_t i = 0; i < MIN(stack->kernel_frame_count, STACK_KERNEL_FRAME_LIMIT); i++)
		add_frame(processor, processor->kernel, stack->kernel_frames[i] - (i > 0), 0);
	if (!stack->user) {
		stack_interner_add(processor->interner, event, processor->frames, true);
		return NULL;
	}
	processor->event = event;
	processor->space = processes_lock_at_once(processor->processes, event->thread.pid);
	AUTO(code_file_release) struct code_file *unready = process_user_stack(processor, is_last_try);
	processes_unlock(processor->processes);
	if (unready && !is_last_try)
		return TAKE(unready);
	if (unready && unready->kind == MODULE_JIT)
		sink_notice(
			processor->sink,
			"the code of %s could not be read from the process in time, so some stacks are truncated there",
			unready->path);
	else if (unready)
		sink_notice(processor->sink,
		            "%s was slow to open or read, so some stacks are truncated there (copy it to a local disk)",
		            unready->path);
	if (stack->is_32_bit)
		sink_notice(processor->sink,
		            "%s is a 32-bit program: its samples show the running function, but no callers",
		            event->thread.name);
	return NULL;
}
