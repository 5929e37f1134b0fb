/*
 * The runtime for CPython. BPF has copied the thread's frames into the snapshot (bpf/python_frames.h), so what is left
 * is to name them, and to put them between the native frames.
 */
#include "runtime/python/python.h"

#include "runtime/python/code_objects.h"
#include "runtime/python/placement.h"
#include "runtime/python/trampolines.h"

#define FIRST_MINOR_VERSION_WITH_TRAMPOLINES 12

struct python {
	struct runtime_host *host;
	struct python_build build;
	struct code_objects code_objects;
	struct frame_placer placer;
	struct trampolines trampolines;
	named_frame gil_wait;
	named_frame collection;
};

static bool recognizes(__attribute__((unused)) const struct binary *binary, const struct exports *exports)
{
	return python_is_interpreter(exports);
}

static void *open_python(struct runtime_host *host, struct runtime_file file)
{
	struct python_build build;
	struct error *error = python_build_read(file.file->binary, &build);
	if (error) {
		runtime_notice(host, "%s has only native frames, because %s", file.file->path, error_message(error));
		error_free(error);
		return NULL;
	}
	struct python *python = NEW(struct python);
	*python = (struct python){ .host = host,
		                   .build = build,
		                   .code_objects = { .host = host,
		                                     .layout = &python->build.layout,
		                                     .file = file,
		                                     .methods = { .host = host, .layout = &python->build.layout } },
		                   .placer = { .build = &python->build, .file = file },
		                   .gil_wait = runtime_name_state(host, FRAME_GIL_WAIT),
		                   .collection = runtime_name_state(host, FRAME_COLLECTION) };
	return python;
}

static enum step_outcome step(void *state, struct runtime_step *step)
{
	struct python *python = state;
	if (python->build.layout.minor_version < FIRST_MINOR_VERSION_WITH_TRAMPOLINES)
		return STEP_DECLINED;
	return trampolines_step(&python->trampolines, python->host, step);
}

/*
 * The index at which to add a frame for a state of the interpreter. It is inside the innermost Python frame, and inside
 * any extension module that this has called.
 */
static size_t find_state_index(const struct python *python, const struct native_stack *stack)
{
	size_t limit = arrlen(python->placer.placed) ? python->placer.placed[0].native_index : stack->count;
	size_t index = 0;
	while (index < limit && stack->frames[index].file != python->placer.file.file)
		index++;
	return index;
}

/*
 * With musl, a thread that waits for a condition variable uses a futex in the C library's own frame. The GIL has the
 * only condition variables for which the interpreter waits.
 */
static bool is_musl_condition_wait(const struct python *python, const struct native_stack *stack, uint64_t futex)
{
	size_t caller = find_state_index(python, stack);
	if (!caller || caller == stack->count || futex < stack->frames[0].sp || futex >= stack->frames[caller].sp)
		return false;
	const struct code_file *library = stack->frames[0].file;
	return stack->frames[caller - 1].file == library && strstr(library->path, "musl");
}

static bool waits_for_gil(const struct python *python, const struct event *event, uint64_t gil,
                          const struct native_stack *stack)
{
	return (event->kind == EVENT_WAIT || event->kind == EVENT_OPEN_WAIT) && gil &&
	       (event->id - gil < PYTHON_GIL_LIMIT_BYTES || is_musl_condition_wait(python, stack, event->id));
}

static void add_state(struct python *python, const struct runtime_sample *sample, const struct python_frames *frames,
                      const struct native_stack *stack)
{
	if (waits_for_gil(python, sample->event, frames->gil, stack)) {
		runtime_add_frame(python->host, find_state_index(python, stack), python->gil_wait);
		runtime_note_lock_wait(python->host, "the GIL");
	} else if (frames->is_collecting) {
		runtime_add_frame(python->host, find_state_index(python, stack), python->collection);
	}
}

static void add_functions(struct python *python, uint64_t time_ns)
{
	const struct python_frame *last = NULL;
	named_frame named = 0;
	FOR_EACH(placed, python->placer.placed) {
		/* In a recursion, code that is gone would otherwise be looked for once for each frame. */
		if (!last || memcmp(last, &placed->frame, sizeof(*last)) != 0)
			named = code_objects_name(&python->code_objects, placed->frame, placed->globals, time_ns);
		last = &placed->frame;
		if (named != HIDDEN_FRAME)
			runtime_add_frame(python->host, placed->native_index, named);
	}
}

static void merge(void *state, const struct runtime_sample *sample, const struct native_stack *stack)
{
	struct python *python = state;
	struct runtime_host *host = python->host;
	if (!snapshot_find_section(sample->snapshot, SECTION_HINT_KEYS).bytes) {
		runtime_notice(host, "Python programs have only native frames, because their own frames need BPF");
		return;
	}
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].note == NOTE_TRAMPOLINE)
			runtime_drop_native_frame(host, i);

	static const struct python_frames no_frames;
	const struct python_frames *frames = snapshot_find_section(sample->snapshot, SECTION_PYTHON_FRAMES).bytes;
	frames = frames ?: &no_frames;
	const struct frame_placer *placer = &python->placer;
	frame_placer_run(&python->placer, frames, stack);
	add_state(python, sample, frames, stack);
	add_functions(python, sample->event->time_ns);
	/* The thread runs Python code, but BPF did not know the process yet, or did not find the thread's state. */
	if (!arrlen(placer->placed) && arrlen(placer->loops))
		runtime_add_frame(host, placer->loops[0], 0);
	else if (frames->is_truncated)
		runtime_truncate_stack(host,
		                       arrlen(placer->placed) ? arrlast(placer->placed).native_index : stack->count);
}

static size_t memory_bytes(const void *state)
{
	const struct python *python = state;
	return sizeof(*python) + code_objects_memory_bytes(&python->code_objects) +
	       frame_placer_memory_bytes(&python->placer) + trampolines_memory_bytes(&python->trampolines);
}

static void close_python(void *state)
{
	struct python *python = state;
	code_objects_deinit(&python->code_objects);
	frame_placer_deinit(&python->placer);
	trampolines_deinit(&python->trampolines);
	free(python);
}

const struct runtime python_runtime = { .language = LANGUAGE_PYTHON,
	                                .recognizes = recognizes,
	                                .open = open_python,
	                                .step = step,
	                                .merge = merge,
	                                .memory_bytes = memory_bytes,
	                                .close = close_python };
