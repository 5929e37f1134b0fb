#include "runtime/v8/merge.h"

#include <inttypes.h>

#include "model/language.h"

#define FRAME_REGEXP "[regular expression]"
#define FRAME_WEBASSEMBLY "[WebAssembly]"

/* DWARF numbers of the registers in which a function gets itself, and in which the interpreter keeps its place. */
#if defined(__x86_64__)
enum {
	REGISTER_FUNCTION = 5,
	REGISTER_BYTECODE_OFFSET = 9,
	REGISTER_BYTECODE = 12
};
#else
enum {
	REGISTER_FUNCTION = 1,
	REGISTER_BYTECODE_OFFSET = 19,
	REGISTER_BYTECODE = 20
};
#endif

/* The outcome for a frame that stands for no function. 0 is a function that is unknown. */
#define NO_FUNCTION UINT32_MAX

static uint64_t read_slot(struct stack_memory *memory, const struct native_frame *native, int64_t offset)
{
	uint64_t word = 0, address = native->fp + (uint64_t)offset;
	if (native->fp && address >= native->sp)
		stack_read(memory, address, &word);
	return word;
}

static struct v8_frame read_frame(const struct v8_layout *layout, struct stack_memory *memory,
                                  const struct native_frame *native)
{
	struct v8_frame frame = { .native = native };
	if (native->note & V8_NOTE_FRAMELESS) {
		if (native->note & V8_NOTE_JIT)
			frame.witness.function = memory->snapshot->registers[REGISTER_FUNCTION];
		return frame;
	}
	frame.type = v8_frame_type(read_slot(memory, native, V8_FRAME_CONTEXT));
	if (frame.type == layout->builtin_exit_frame)
		frame.witness.function = read_slot(memory, native, V8_EXIT_FRAME_TARGET);
	if (frame.type)
		return frame;
	frame.witness.function = read_slot(memory, native, V8_FRAME_FUNCTION);
	frame.bytecode = read_slot(memory, native, V8_FRAME_BYTECODE);
	frame.bytecode_offset = read_slot(memory, native, V8_FRAME_BYTECODE_OFFSET);
	if (layout->version->has_feedback_vector_in_frame)
		frame.feedback_vector = read_slot(memory, native, V8_FRAME_FEEDBACK_VECTOR);
	return frame;
}

/* A bytecode handler saves its offset in the frame only before it calls something. Until then it is in a register. */
static void take_offset_from_register(struct v8_frame *frame, const struct snapshot *snapshot)
{
	uint64_t offset = snapshot->registers[REGISTER_BYTECODE_OFFSET];
	if (snapshot->registers[REGISTER_BYTECODE] == frame->bytecode && offset <= INT32_MAX)
		frame->bytecode_offset = offset << 32;
}

/* Reads the functions of all frames, and the guards of all that is cached about them, with one system call. */
static void check_frames(struct v8_state *state)
{
	FOR_EACH(frame, state->frames) {
		v8_checker_add_witness(&state->checker, &frame->witness);
		struct v8_known_function *known = map_get(state->functions.by_address, frame->bytecode);
		struct v8_code *code = v8_code_find(&state->codes, frame->native->address);
		if (code && code->bytecode)
			known = map_get(state->functions.by_address, code->bytecode);
		if (code)
			v8_checker_add_evidence(&state->checker, &code->evidence);
		if (known)
			v8_checker_add_evidence(&state->checker, &known->evidence);
	}
	v8_checker_run(&state->checker);
}

/* For what check_frames() could not know that the stack needs. */
static void check_late(struct v8_state *state, struct v8_evidence *evidence)
{
	v8_checker_add_evidence(&state->checker, evidence);
	v8_checker_run(&state->checker);
}

/*
 * Finds the function of a frame that is known to run this bytecode. If its closure has moved, its feedback vector can
 * take its place as a witness, since that moves only when the old generation is compacted.
 */
static struct v8_known_function *find_running_function(struct v8_state *state, const struct v8_frame *frame,
                                                       uint64_t bytecode, uint64_t feedback_vector)
{
	struct v8_heap *heap = &state->heap;
	struct v8_witness witness = frame->witness;
	for (int attempt = 0; attempt < 2; attempt++) {
		struct v8_known_function *known = v8_find_owner(&state->functions, bytecode, witness.shared);
		if (known)
			check_late(state, &known->evidence);
		if (known && v8_checker_accepts(&state->checker, &known->evidence, witness))
			return known;
		if (attempt || v8_type_of(heap, feedback_vector) != heap->layout.feedback_vector_type)
			break;
		witness.shared = v8_read_field(heap, feedback_vector, V8_FEEDBACK_VECTOR_SHARED);
	}
	return NULL;
}

static named_frame name_interpreted(struct v8_state *state, const struct v8_frame *frame,
                                    struct v8_known_function *known)
{
	/* The offset counts from the tagged pointer. */
	int64_t offset = (int64_t)v8_smi_value(frame->bytecode_offset) - (state->heap.layout.bytecode_data - 1);
	struct v8_position position =
		v8_is_smi(frame->bytecode_offset) ? v8_positions_find(known->positions, offset) : V8_NO_POSITION;
	return v8_name_known_function(&state->heap, known, position.script_offset);
}

/*
 * Names a frame that may or may not have bytecode. Other frames have leftovers of earlier calls in that slot, so the
 * frame's function must agree. Returns 0 if it does not.
 */
static named_frame name_if_interpreted(struct v8_state *state, const struct v8_frame *frame)
{
	if (!v8_is_pointer(frame->bytecode))
		return 0;
	struct v8_known_function *known = find_running_function(state, frame, frame->bytecode, 0);
	bool agrees = known && (known->evidence.is_gone || known->evidence.shared == frame->witness.shared);
	return agrees ? name_interpreted(state, frame, known) : 0;
}

static bool is_function(struct v8_heap *heap, uint64_t object)
{
	/* Classes and several constructors have types of their own, which follow that of plain functions. */
	const int function_type_count = 17;
	int type = v8_type_of(heap, object);
	return type >= heap->layout.function_type && type < heap->layout.function_type + function_type_count;
}

/* Returns 0 unless the frame's function is a builtin. */
static named_frame name_if_builtin(struct v8_state *state, const struct v8_frame *frame)
{
	struct v8_witness witness = frame->witness;
	named_frame previous = map_get(state->builtin_frames, witness.function);
	if (!witness.shared)
		return previous;
	struct v8_known_function *known = map_get(state->functions.by_address, witness.shared);
	if (known)
		check_late(state, &known->evidence);
	if (!v8_is_pointer(witness.shared) || !(known = v8_find_builtin(&state->functions, witness.shared)))
		return 0;
	/* The closures that settle promises have no names, and say nothing about the program. */
	if (!*known->function.name)
		return NO_FUNCTION;
	/* The function is the only evidence. Builtins that have names are as old as their context, and seldom move. */
	named_frame named = v8_name_known_function(&state->heap, known, -1);
	if (named != previous) {
		if (!is_function(&state->heap, witness.function))
			return 0;
		map_put(state->builtin_frames, witness.function, named);
		state->heap.cached_bytes += 2 * sizeof(*state->builtin_frames);
	}
	return named;
}

static named_frame name_builtin_frame(struct v8_state *state, const struct v8_frame *frame)
{
	if (frame->native->note & V8_NOTE_INTERPRETING) {
		struct v8_known_function *known =
			v8_is_pointer(frame->bytecode)
				? find_running_function(state, frame, frame->bytecode, frame->feedback_vector)
				: NULL;
		return known ? name_interpreted(state, frame, known) : 0;
	}
	if (!v8_is_pointer(frame->witness.function))
		return NO_FUNCTION;
	named_frame named = name_if_builtin(state, frame) ?: name_if_interpreted(state, frame);
	if (named || (frame->type && !frame->witness.shared))
		return named;
	/* The interpreter may be anywhere in its own entry, and its closure may have moved. */
	if (v8_is_smi(frame->bytecode_offset) && frame->bytecode_offset &&
	    map_contains(state->functions.by_address, frame->bytecode))
		return 0;
	/*
	 * What is left is a frame that is still being built, a wrapper for WebAssembly, a closure of V8's own that has
	 * moved, or optimized code that has called the deoptimizer, which makes no frame.
	 */
	bool is_built = frame->bytecode_offset && !frame->type;
	bool is_script_function = is_built && is_function(&state->heap, frame->witness.function) &&
	                          v8_find_bytecode(&state->heap, frame->witness.shared);
	return is_script_function ? 0 : NO_FUNCTION;
}

static named_frame name_baseline_frame(struct v8_state *state, const struct v8_frame *frame, struct v8_code *code)
{
	if (frame->bytecode && frame->bytecode != code->bytecode)
		return name_if_interpreted(state, frame);
	/* Before V8 12, baseline code keeps its feedback vector where the interpreter has its offset. */
	struct v8_known_function *known =
		find_running_function(state, frame, code->bytecode, frame->feedback_vector ?: frame->bytecode_offset);
	if (!known)
		return 0;
	/* A frame that has the code's bytecode vouches for the code. Without one, the code needs its own evidence. */
	code->evidence.shared = known->evidence.shared;
	if (!frame->bytecode && !v8_checker_accepts(&state->checker, &code->evidence, frame->witness))
		return 0;
	struct v8_position position =
		v8_positions_find(code->positions, (int64_t)(frame->native->address - code->start));
	return v8_name_known_function(&state->heap, known, position.script_offset);
}

static bool is_webassembly(const struct v8_layout *layout, const struct v8_frame *frame)
{
	return frame->type == layout->wasm_frame || frame->type == layout->wasm_segment_frame;
}

/* Under --perf-basic-prof, Node writes the names of WebAssembly's functions to a file. */
static bool has_perf_map(struct v8_state *state, const struct code_file *jit)
{
	if (!state->has_sought_perf_map) {
		AUTO_FREE char *path = format_string("/tmp/perf-%" PRIu32 ".map", jit->owner.inner_pid);
		AUTO_CLOSE int fd = -1;
		if (jit->root)
			error_free(target_root_open_file(jit->root, path, &fd));
		state->has_perf_map = fd >= 0;
		state->has_sought_perf_map = true;
	}
	return state->has_perf_map;
}

static named_frame name_jit_frame(struct v8_state *state, const struct v8_frame *frame, bool is_called_by_wasm)
{
	const struct v8_layout *layout = &state->heap.layout;
	struct runtime_host *host = state->heap.host;
	if (is_webassembly(layout, frame))
		return runtime_name_state(host, FRAME_WEBASSEMBLY);
	if (frame->type == layout->regexp_frame)
		return runtime_name_state(host, FRAME_REGEXP);
	if (frame->type || (frame->native->note & V8_NOTE_FRAMELESS && is_called_by_wasm))
		return NO_FUNCTION;

	uint64_t address = frame->native->address;
	struct v8_code *code = v8_code_find(&state->codes, address);
	if (code)
		check_late(state, &code->evidence);
	if (!code || code->evidence.checked_ns < state->checker.time_ns)
		code = v8_code_read(&state->codes, address) ?: (code && code->evidence.is_gone ? code : NULL);
	if (!code)
		return name_if_interpreted(state, frame);
	if (code->kind == V8_CODE_BASELINE)
		return name_baseline_frame(state, frame, code);
	bool is_accepted = v8_checker_accepts(&state->checker, &code->evidence, frame->witness);
	if (code->kind == V8_CODE_OPTIMIZED)
		return is_accepted ? v8_code_name_frame(&state->heap, code, address) : 0;
	bool has_function = v8_is_pointer(frame->witness.function) && !(frame->native->note & V8_NOTE_FRAMELESS);
	if (code->kind == V8_CODE_REGEXP)
		return is_accepted || !has_function ? runtime_name_state(host, FRAME_REGEXP) : 0;
	/* A compiled wrapper for calls of WebAssembly has the frame of a function. */
	bool calls_wasm = frame > state->frames && is_webassembly(layout, frame - 1);
	return has_function && !calls_wasm ? name_if_interpreted(state, frame) : NO_FUNCTION;
}

static void read_frames(struct v8_state *state, const struct snapshot *snapshot, const struct native_stack *stack)
{
	struct stack_memory memory = { .snapshot = snapshot };
	ARRAY_CLEAR(state->frames);
	for (size_t i = 0; i < stack->count; i++) {
		const struct native_frame *native = &stack->frames[i];
		if (native->note & (V8_NOTE_JIT | V8_NOTE_BUILTIN))
			arrput(state->frames, read_frame(&state->heap.layout, &memory, native));
		if (i == 1 && native->note & V8_NOTE_INTERPRETING && stack->frames[0].note & V8_NOTE_FRAMELESS)
			take_offset_from_register(&arrlast(state->frames), snapshot);
	}
}

/* The collector may call itself. The frame goes just outside its outermost call. */
static void mark_collection(struct runtime_host *host, const struct native_stack *stack)
{
	for (size_t i = stack->count; i--;) {
		if (stack->frames[i].note & V8_NOTE_COLLECTING) {
			runtime_add_frame(host, i + 1, runtime_name_state(host, FRAME_COLLECTION));
			return;
		}
	}
}

void v8_merge(struct v8_state *state, const struct runtime_sample *sample, const struct native_stack *stack)
{
	struct runtime_host *host = state->heap.host;
	mark_collection(host, stack);
	read_frames(state, sample->snapshot, stack);
	if (!arrlen(state->frames))
		return;
	if (sample->snapshot->has_only_frame_records)
		runtime_notice(host, "most JavaScript functions that are not optimized cannot be named when only frame "
		                     "pointers are recorded");
	state->checker.time_ns = sample->event->time_ns;
	check_frames(state);
	FOR_EACH(frame, state->frames) {
		size_t index = (size_t)(frame->native - stack->frames);
		bool is_called_by_wasm =
			frame < &arrlast(state->frames) && is_webassembly(&state->heap.layout, frame + 1);
		if (frame->native->note & V8_NOTE_JIT && is_webassembly(&state->heap.layout, frame) &&
		    has_perf_map(state, frame->native->file))
			continue;
		named_frame named = frame->native->note & V8_NOTE_JIT ? name_jit_frame(state, frame, is_called_by_wasm)
		                                                      : name_builtin_frame(state, frame);
		if (named != NO_FUNCTION)
			runtime_add_frame(host, index, named);
		if (frame->native->note & (V8_NOTE_JIT | V8_NOTE_COPIED))
			runtime_drop_native_frame(host, index);
	}
}
