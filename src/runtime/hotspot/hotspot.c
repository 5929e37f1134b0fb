#include "runtime/hotspot/hotspot.h"

#include "base/memory.h"
#include "runtime/hotspot/step.h"
#include "runtime/hotspot/threads.h"
#include "runtime/hotspot/waits.h"

/* A JVM creates its heap within a fraction of this time. */
#define START_LIMIT_NS UINT64_C(60000000000)

struct hotspot {
	struct vm_code code;
	struct java_threads threads;
	struct vm_tables tables;
	enum layout_status status;
	uint64_t opened_ns;
	/* When the layout was last found not to be ready. */
	uint64_t tried_ns;
	bool has_told_of_frame_records;
};

static bool recognizes(const struct binary *binary, const struct exports *exports)
{
	(void)binary;
	return exports_find(exports, "gHotSpotVMStructs");
}

static void *open_hotspot(struct runtime_host *host, struct runtime_file file)
{
	struct exports exports = exports_of(file.file->binary);
	struct hotspot *hotspot = NEW(struct hotspot);
	hotspot->tables = (struct vm_tables){ file.bias + exports_find(&exports, "gHotSpotVMStructs"),
		                              file.bias + exports_find(&exports, "gHotSpotVMTypes") };
	/* The library's variables come after its code and its constants. */
	hotspot->code.vm =
		(struct vm){ .host = host, .library_start = file.bias, .library_end = hotspot->tables.fields };
	hotspot->status = LAYOUT_NOT_YET;
	hotspot->opened_ns = runtime_now_ns(host);
	return hotspot;
}

static void read_layout(struct hotspot *hotspot)
{
	struct vm *vm = &hotspot->code.vm;
	hotspot->tried_ns = runtime_now_ns(vm->host);
	hotspot->status = vm_layout_read(vm->host, hotspot->tables, &vm->layout);
	if (hotspot->status == LAYOUT_READY && !blobs_init(&hotspot->code.blobs, vm))
		hotspot->status = LAYOUT_NOT_YET;
	if (hotspot->status == LAYOUT_READY)
		vm->flags = vm_flags_read(vm->host, &vm->layout);
	if (hotspot->status == LAYOUT_NOT_YET && hotspot->tried_ns - hotspot->opened_ns > START_LIMIT_NS) {
		runtime_notice(vm->host,
		               "the tables of a JVM could not be read, so its stacks have only native frames");
		hotspot->status = LAYOUT_UNSUPPORTED;
	}
}

static void start_stack(void *state, const struct runtime_sample *sample)
{
	struct hotspot *hotspot = state;
	struct vm *vm = &hotspot->code.vm;
	vm->sample_ns = sample->event->time_ns;
	if (hotspot->status == LAYOUT_NOT_YET && hotspot->tried_ns <= vm->sample_ns)
		read_layout(hotspot);
	if (hotspot->status != LAYOUT_READY)
		return;
	if (vm_counters_time_ns(&vm->counters) <= vm->sample_ns)
		vm_counters_update(&vm->counters, vm->host, &vm->layout);
	blobs_start_stack(&hotspot->code.blobs, vm);
}

static enum step_outcome step_frame(void *state, struct runtime_step *step)
{
	struct hotspot *hotspot = state;
	return hotspot->status == LAYOUT_READY ? hotspot_step(&hotspot->code, step) : STEP_DECLINED;
}

static void merge(void *state, const struct runtime_sample *sample, const struct native_stack *stack)
{
	struct hotspot *hotspot = state;
	struct vm *vm = &hotspot->code.vm;
	if (hotspot->status != LAYOUT_READY)
		return;
	if (sample->snapshot->has_only_frame_records && !hotspot->has_told_of_frame_records) {
		runtime_notice(vm->host,
		               "with --unwind fp, interpreted Java methods have no names, and Java stacks need "
		               "-XX:+PreserveFramePointer (leave out --unwind for complete stacks)");
		hotspot->has_told_of_frame_records = true;
	}
	struct vm_wait wait = vm_classify_wait(vm, sample, stack);
	if (wait.state)
		runtime_add_frame(vm->host, wait.caller_index, runtime_name_state(vm->host, wait.state));
	if (wait.state && strcmp(wait.state, FRAME_MONITOR_WAIT) == 0)
		runtime_note_lock_wait(vm->host, wait.monitor_class);
	free(wait.monitor_class);

	for (size_t i = 0; i < stack->count; i++) {
		uint64_t note = stack->frames[i].note;
		if (!note)
			continue;
		bool is_replaced = wait.state && i == wait.caller_index && note & NOTE_IS_STUB;
		/* A stack of frame records lacks the slots that name an interpreted frame. */
		if (sample->snapshot->has_only_frame_records && !(named_frame)note)
			continue;
		if (!(note & NOTE_IS_HIDDEN) && !is_replaced)
			runtime_add_frame(vm->host, i, (named_frame)note);
		runtime_drop_native_frame(vm->host, i);
	}
	const char *name = java_threads_name(&hotspot->threads, vm, sample->thread);
	if (name)
		runtime_name_thread(vm->host, name);
}

static size_t memory_bytes(const void *state)
{
	const struct hotspot *hotspot = state;
	const struct vm_code *code = &hotspot->code;
	return sizeof(*hotspot) + code->vm.cached_bytes +
	       (arrcap(code->routines.codelets) + arrcap(code->routines.stubs)) * sizeof(struct routine) +
	       arrcap(code->vm.counters.readings) * sizeof(*code->vm.counters.readings) +
	       arrlenu(hotspot->threads.addresses) * 2 * sizeof(*hotspot->threads.addresses);
}

static void close_hotspot(void *state)
{
	struct hotspot *hotspot = state;
	java_threads_deinit(&hotspot->threads);
	routines_deinit(&hotspot->code.routines);
	blobs_deinit(&hotspot->code.blobs);
	methods_deinit(&hotspot->code.methods);
	vm_counters_deinit(&hotspot->code.vm.counters);
	free(hotspot);
}

const struct runtime hotspot_runtime = {
	.language = LANGUAGE_JAVA,
	.recognizes = recognizes,
	.open = open_hotspot,
	.start_stack = start_stack,
	.step = step_frame,
	.merge = merge,
	.memory_bytes = memory_bytes,
	.close = close_hotspot,
};
