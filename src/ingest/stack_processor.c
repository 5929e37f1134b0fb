#include "ingest/stack_processor.h"

#include "ingest/visited_regions.h"

/* One level of the catalog's depth is kept for the root of a truncated stack. */
#define FRAME_LIMIT (CATALOG_DEPTH_LIMIT - 1)
#define USER_FRAME_LIMIT (FRAME_LIMIT - STACK_KERNEL_FRAME_LIMIT)

struct stack_processor {
	struct processor_settings settings;
	struct unwinder *unwinder;
	struct stack_interner *interner;
	struct code_file *kernel;
	/* The module of a sample whose pc lies in no known mapping. */
	struct code_file *unmapped;

	/* The members below describe the stack that is being processed. */
	const struct stack_event *event;
	/* Without runtimes, the process table stays locked and this is set. With them, it is locked for each look-up.
	 */
	const struct address_space *space;
	struct process_runtimes *runtimes;
	const bool *is_cancelled;
	/* Both are innermost first. */
	ARRAY(struct code_address) frames;
	ARRAY(struct code_address) native_frames;
	struct jit_view jit;
	struct visited_regions visited;
};

struct stack_processor *stack_processor_create(const struct processor_settings *settings)
{
	struct stack_processor *processor = NEW(struct stack_processor);
	processor->settings = *settings;
	processor->unwinder = unwinder_create(USER_FRAME_LIMIT);
	processor->interner = stack_interner_create(settings->sink);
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
	arrfree(processor->native_frames);
	free(processor);
}

static bool is_cancelled(const struct stack_processor *processor)
{
	return processor->is_cancelled && *processor->is_cancelled;
}

static struct jit_copy copy_jit_code(void *context, const struct code_region *region, uint64_t address)
{
	struct stack_processor *processor = context;
	if (is_cancelled(processor))
		return (struct jit_copy){ .status = JIT_COPY_UNREADABLE };
	return jit_view_copy(&processor->jit, visited_region_file(region), region, address);
}

static const struct code_region *enter_mapping(struct stack_processor *processor, const struct address_space *space,
                                               uint64_t address)
{
	const struct mapping *mapping = address_space_find(space, address, processor->event->event.time_ns);
	return mapping ? visited_regions_enter(&processor->visited, mapping,
	                                       processor->jit.reader ? copy_jit_code : NULL)
	               : NULL;
}

static const struct code_region *find_code(void *context, uint64_t address)
{
	struct stack_processor *processor = context;
	const struct code_region *region = visited_regions_find_recent(&processor->visited, address);
	if (region || is_cancelled(processor))
		return region;
	if (processor->space)
		return enter_mapping(processor, processor->space, address);
	struct processes *processes = processor->settings.processes;
	region = enter_mapping(processor, processes_lock_at_once(processes, processor->event->thread.pid), address);
	processes_unlock(processes);
	return region;
}

static enum step_outcome step_by_runtime(void *context, struct runtime_step *step)
{
	return process_runtimes_step(((struct stack_processor *)context)->runtimes, step);
}

/*
 * Unwinds the stack. If unwinding stopped at a file that is not ready, it sets `*unready` to a new reference to that
 * file.
 */
static struct unwound_stack unwind(struct stack_processor *processor, bool is_last_try, struct code_file **unready)
{
	const struct stack_event *event = processor->event;
	const struct raw_stack *stack = &event->stack;
	processor->jit.event = event;
	unwinder_advance_time(processor->unwinder, event->event.time_ns);
	unwinder_set_stepper(processor->unwinder, processor->runtimes ? step_by_runtime : NULL);
	struct unwound_stack unwound = unwinder_run(processor->unwinder, stack->user, find_code, processor);
	struct code_file *file = NULL;
	if (!unwound.complete && !is_cancelled(processor)) {
		file = visited_regions_find_unready(&processor->visited) ?: processor->jit.awaited;
		if (!file && !is_last_try)
			file = jit_view_renew(&processor->jit);
	}
	jit_view_clear(&processor->jit);
	if (file)
		table_loader_request(processor->settings.loader, *unready = code_file_retain(file));
	else if (stack->feedback.learn && !is_cancelled(processor))
		stack->feedback.learn(stack->feedback.context, event->thread.pid, stack->user,
		                      stack->feedback.guessed_top, &unwound);
	return unwound;
}

/* Starts the list of frames with the kernel's. */
static void start_stack(struct stack_processor *processor, const struct stack_event *event)
{
	const struct raw_stack *stack = &event->stack;
	processor->event = event;
	processor->jit.reader = table_loader_jit_reader(processor->settings.loader);
	ARRAY_CLEAR(processor->frames);
	/* Subtracting 1 moves a return address into its call instruction. */
	for (size_t i = 0; i < MIN(stack->kernel_frame_count, STACK_KERNEL_FRAME_LIMIT); i++)
		arrput(processor->frames,
		       ((struct code_address){ processor->kernel, stack->kernel_frames[i] - (i > 0), 0 }));
}

static void append_native_frames(struct stack_processor *processor, const struct unwound_stack *unwound,
                                 ARRAY(struct code_address) *frames)
{
	for (size_t i = 0; i < unwound->count; i++) {
		const struct unwound_frame *frame = &unwound->frames[i];
		struct code_file *file = visited_region_file(frame->region);
		uint64_t address = frame->address - (processor->event->stack.is_after_call && i == 0);
		arrput(*frames, ((struct code_address){ file, address - frame->region->bias, file->generation }));
	}
}

/* Adds the event with the frames that have been listed. `unready` may be NULL. */
static void finish_stack(struct stack_processor *processor, const struct stack_event *event, bool is_complete,
                         const struct code_file *unready)
{
	if (!arrlen(processor->frames))
		arrput(processor->frames, ((struct code_address){ processor->unmapped, 0, 0 }));
	/* The frames of runtimes can make a stack deeper than the unwinder's limit. */
	bool is_too_deep = arrlen(processor->frames) > FRAME_LIMIT;
	if (is_too_deep)
		ARRAY_TRUNCATE(processor->frames, FRAME_LIMIT);
	FOR_EACH(frame, processor->frames)
		if (frame->file->kind == MODULE_JIT && !frame->file->language)
			frame->generation = file_jit_generation(frame->file, frame->address, event->event.time_ns,
			                                        processor->settings.perf_maps_limit_bytes);
	stack_interner_add(processor->interner, event, processor->frames, is_complete && !is_too_deep);

	struct sink *sink = processor->settings.sink;
	if (unready && unready->kind == MODULE_JIT)
		sink_notice(
			sink,
			"the code of %s could not be read from the process in time, so some stacks are truncated there",
			unready->path);
	else if (unready)
		sink_notice(sink,
		            "%s was slow to open or read, so some stacks are truncated there (copy it to a local disk)",
		            unready->path);
	if (event->stack.is_32_bit)
		sink_notice(sink, "%s is a 32-bit program: its samples show the running function, but no callers",
		            event->thread.name);
}

/* Fills in a mapping for each language, and returns the language of one that exists. The table is locked. */
static enum language find_runtimes(const struct address_space *space, uint64_t time_ns,
                                   struct mapping mappings[LANGUAGE_END])
{
	enum language found = LANGUAGE_NONE;
	for (enum language language = LANGUAGE_END - 1; language > LANGUAGE_NONE; language--) {
		const struct mapping *mapping = address_space_find_runtime(space, language, time_ns);
		mappings[language] = mapping ? *mapping : (struct mapping){ 0 };
		found = mapping ? language : found;
	}
	return found;
}

struct code_file *stack_processor_try(struct stack_processor *processor, const struct stack_event *event,
                                      bool is_last_try)
{
	const struct processor_settings *settings = &processor->settings;
	processor->runtimes = NULL;
	processor->is_cancelled = NULL;
	start_stack(processor, event);
	if (!event->stack.user) {
		stack_interner_add(processor->interner, event, processor->frames, true);
		return NULL;
	}
	processor->space = processes_lock_at_once(settings->processes, event->thread.pid);
	struct mapping mappings[LANGUAGE_END];
	enum language language =
		processor->space->runtimes ? find_runtimes(processor->space, event->event.time_ns, mappings) : 0;
	if (language && settings->hand_over) {
		processes_unlock(settings->processes);
		if (settings->hand_over(settings->context, event))
			return NULL;
		processor->space = processes_lock_at_once(settings->processes, event->thread.pid);
	}
	visited_regions_start(&processor->visited, false);
	AUTO(code_file_release) struct code_file *unready = NULL;
	struct unwound_stack unwound = unwind(processor, is_last_try, &unready);
	if (!unready || is_last_try) {
		append_native_frames(processor, &unwound, &processor->frames);
		finish_stack(processor, event, unwound.complete, unready);
		if (language) {
			settings->counts->stacks[language]++;
			settings->counts->native_only[language]++;
		}
	}
	processes_unlock(settings->processes);
	return is_last_try ? NULL : TAKE(unready);
}

/* Opens the runtimes that the process had at the time of the sample. Returns the language of one of them. */
static enum language start_runtimes(struct stack_processor *processor, const struct runtime_sample *sample)
{
	struct processes *processes = processor->settings.processes;
	struct mapping mappings[LANGUAGE_END];
	enum language found =
		find_runtimes(processes_lock_at_once(processes, sample->thread->pid), sample->event->time_ns, mappings);
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++)
		if (mappings[language].file)
			code_file_retain(mappings[language].file);
	processes_unlock(processes);
	process_runtimes_start_stack(processor->runtimes, mappings, sample);
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++)
		code_file_release(mappings[language].file);
	return found;
}

static void make_lock_wait(struct event *wait, const char *lock_name)
{
	if (wait->wait_kind == WAIT_SLEEP) {
		wait->wait_kind = WAIT_LOCK;
		wait->flags |= EVENT_FLAG_TIMED_OUT;
	}
	if (lock_name) {
		wait->text = lock_name;
		wait->text_length = (uint32_t)strnlen(lock_name, EVENT_TEXT_LIMIT);
	}
}

static void finish_with_runtimes(struct stack_processor *processor, const struct runtime_sample *sample,
                                 const struct unwound_stack *unwound, const struct code_file *unready)
{
	ARRAY_CLEAR(processor->native_frames);
	append_native_frames(processor, unwound, &processor->native_frames);
	struct merge_outcome outcome = process_runtimes_merge(processor->runtimes, sample, unwound,
	                                                      processor->native_frames, &processor->frames);
	if (is_cancelled(processor))
		return;
	struct stack_event event = *processor->event;
	event.thread_name = outcome.thread_name;
	if (outcome.waits_for_lock && (event.event.kind == EVENT_WAIT || event.event.kind == EVENT_OPEN_WAIT))
		make_lock_wait(&event.event, outcome.lock_name);
	finish_stack(processor, &event, unwound->complete && !outcome.is_truncated, unready);
	if (outcome.unknown_language)
		processor->settings.counts->with_unknown_frame[outcome.unknown_language]++;
}

struct code_file *stack_processor_try_with_runtimes(struct stack_processor *processor, const struct stack_event *event,
                                                    struct process_runtimes *runtimes, const bool *is_cancelled,
                                                    bool is_last_try)
{
	processor->space = NULL;
	processor->runtimes = runtimes;
	processor->is_cancelled = is_cancelled;
	start_stack(processor, event);
	struct runtime_sample sample = { &event->event, &event->thread, event->stack.user };
	enum language language = start_runtimes(processor, &sample);
	visited_regions_start(&processor->visited, true);
	AUTO(code_file_release) struct code_file *unready = NULL;
	struct unwound_stack unwound = unwind(processor, is_last_try, &unready);
	bool is_final = !unready || is_last_try;
	if (is_final)
		finish_with_runtimes(processor, &sample, &unwound, unready);
	visited_regions_end(&processor->visited);
	if (*is_cancelled)
		return NULL;
	processor->settings.counts->stacks[language] += is_final;
	struct notices notices = { 0 };
	process_runtimes_take_notices(runtimes, &notices);
	if (notices.lines)
		sink_take_notices(processor->settings.sink, &notices);
	return is_final ? NULL : TAKE(unready);
}
