#include "runtime/v8/step.h"

#include "unwind/table.h"

enum {
	JIT_WINDOW_BYTES = 160,
	COMPARED_BYTES = 64,
	/* On arm64, the entry from C++ saves 18 registers before it makes its frame record. */
	ENTRY_SAVED_BYTES = HAS_LINK_REGISTER ? 18 * WORD_BYTES : 0,
	/* A regular expression saves 10. */
	REGEXP_SAVED_BYTES = HAS_LINK_REGISTER ? 10 * WORD_BYTES : 0,
	ARM64_INSTRUCTION_BYTES = 4,
};

/*
 * V8 wants its builtins near its JIT code, so that calls are short. Newer versions map the file a second time, which
 * needs no special care. Older ones copy them. Returns the ELF address that the region's start is a copy of, or 0.
 */
static uint64_t find_original(struct v8_state *state, const struct code_region *region)
{
	if (!v8_image_has_builtins_of_size(&state->image, region->end - region->start))
		return 0;
	uint8_t bytes[COMPARED_BYTES];
	if (!map_contains(state->copies, region->start) &&
	    runtime_read(state->heap.host, region->start, bytes, sizeof(bytes))) {
		/* Padding would match too. */
		bool is_uniform = !memcmp(bytes, bytes + sizeof(uint32_t), sizeof(bytes) - sizeof(uint32_t));
		map_put(state->copies, region->start,
		        is_uniform ? 0 : v8_image_find_first_builtin(&state->image, bytes, sizeof(bytes)));
		state->heap.cached_bytes += 2 * sizeof(*state->copies);
	}
	return map_get(state->copies, region->start);
}

/* The ELF address of the frame's pc in V8's file, or 0 if it is elsewhere. */
static uint64_t find_elf_address(struct v8_state *state, const struct runtime_step *step)
{
	const struct code_region *region = step->region;
	if (region->table)
		return unwind_table_binary(region->table) == state->image.binary ? step->pc - region->bias : 0;
	uint64_t original = find_original(state, region);
	return original ? original + (step->pc - region->start) : 0;
}

static struct v8_frame_shape shape_of_builtin(struct v8_state *state, uint64_t address, struct code code)
{
	if (!map_contains(state->shapes, address)) {
		map_put(state->shapes, address, v8_find_frame_shape(code, true));
		state->heap.cached_bytes += 2 * sizeof(*state->shapes);
	}
	return map_get(state->shapes, address);
}

static bool is_in_baseline_prologue(struct v8_state *state, uint64_t pc)
{
	const struct v8_code *code = v8_code_find(&state->codes, pc);
	if (!code || code->evidence.is_broken)
		code = v8_code_read(&state->codes, pc);
	return code && pc < code->frameless_end;
}

static struct v8_frame_shape shape_of_jit_code(struct v8_state *state, struct runtime_step *step)
{
	uint8_t bytes[JIT_WINDOW_BYTES];
	size_t size_bytes = MIN(sizeof(bytes), step->region->end - step->pc);
	struct v8_frame_shape shape = { .kind = V8_SHAPE_FRAMED };
	if (runtime_read(state->heap.host, step->pc, bytes, size_bytes))
		shape = v8_find_frame_shape((struct code){ bytes, 0, size_bytes }, false);
	/* Regular expressions and `switch` statements have indirect jumps, but JavaScript has no tail calls. */
	if (shape.is_guess)
		return (struct v8_frame_shape){ .kind = V8_SHAPE_FRAMED };
	uint64_t context = 0;
	stack_read(step->memory, step->registers.values[REGISTER_FP] + V8_FRAME_CONTEXT, &context);
	if (shape.kind == V8_SHAPE_FRAMED && v8_frame_type(context) != state->heap.layout.wasm_frame &&
	    is_in_baseline_prologue(state, step->pc))
		shape.kind = V8_SHAPE_RETURN_ON_STACK;
	return shape;
}

static bool is_return_address(struct v8_state *state, const struct runtime_step *step, uint64_t address, bool is_guess)
{
	uint8_t bytes[8];
	if (runtime_read(state->heap.host, address - sizeof(bytes), bytes, sizeof(bytes)))
		return code_follows_call((struct code){ bytes + sizeof(bytes), sizeof(bytes), 0 });
	/* The process may have ended. A bytecode handler still returns into the same mapping. */
	bool has_ended = !runtime_read(state->heap.host, step->pc, bytes, 1);
	return has_ended && (!is_guess || (address >= step->region->start && address < step->region->end));
}

static uint64_t find_dispatch_return(const struct v8_image *image)
{
	FOR_EACH(range, image->builtins) {
		struct code code = v8_image_builtin_at(image, range->start);
		for (size_t offset = 0; offset < code.after_bytes; offset += ARM64_INSTRUCTION_BYTES)
			if (v8_follows_dispatch(code_advance(code, (ptrdiff_t)offset)))
				return range->start + offset;
	}
	return 0;
}

/*
 * On arm64, an interpreted frame that the deoptimizer has made is returned to at places in builtins that follow no
 * call, so the unwinder would reject them. They lead back into the interpreter, whose address then stands for them.
 * `fp` is that of the frame that `address` belongs to.
 */
static uint64_t resolve_resumption(struct v8_state *state, struct runtime_step *step, uint64_t address, uint64_t fp)
{
	if (!HAS_LINK_REGISTER)
		return address;
	/* The builtins may run from a copy, which this frame is then likely to be in too. */
	uint64_t own_address = find_elf_address(state, step), stripped = strip_signature(address);
	bool is_nearby = own_address && stripped >= step->region->start && stripped < step->region->end;
	uint64_t bias = is_nearby ? step->pc - own_address : state->bias;
	struct code code = v8_image_builtin_at(&state->image, stripped - bias);
	if (!code.at || code_follows_call(code))
		return address;
	struct stack_memory memory = *step->memory;
	uint64_t context, bytecode, offset;
	if (!stack_read(&memory, fp + V8_FRAME_CONTEXT, &context) || !v8_is_pointer(context) ||
	    !stack_read(&memory, fp + V8_FRAME_BYTECODE, &bytecode) || !v8_is_pointer(bytecode) ||
	    !stack_read(&memory, fp + V8_FRAME_BYTECODE_OFFSET, &offset) || !v8_is_smi(offset))
		return address;
	if (!state->has_sought_dispatch)
		state->dispatch_return = find_dispatch_return(&state->image);
	state->has_sought_dispatch = true;
	return state->dispatch_return ? state->dispatch_return + bias : address;
}

static bool step_without_frame(struct v8_state *state, struct runtime_step *step, struct v8_frame_shape shape)
{
	uint64_t sp = step->registers.values[REGISTER_SP], address = 0, saved = 0;
	if (shape.kind == V8_SHAPE_RETURN_ON_STACK) {
		stack_read(step->memory, sp + (uint64_t)shape.place, &address);
		sp += (uint64_t)shape.place + WORD_BYTES;
	} else if (!step->is_return_address) {
		register_read(&step->registers, (uint64_t)shape.place, &address);
		/* The link register keeps its value after it has been saved in a frame. */
		stack_read(step->memory, step->registers.values[REGISTER_FP] + WORD_BYTES, &saved);
	}
	if (step->is_return_address && sp > step->registers.values[REGISTER_FP])
		return false;
	if (!address || (shape.is_guess && address == saved))
		return false;
	address = resolve_resumption(state, step, address, step->registers.values[REGISTER_FP]);
	if (!is_return_address(state, step, strip_signature(address), shape.is_guess))
		return false;
	step->caller_pc = address;
	register_write(&step->registers, REGISTER_SP, sp);
	step->note |= V8_NOTE_FRAMELESS;
	return true;
}

/* How much lies between a frame's record and the frame of its caller, if that caller is C++. */
static uint64_t saved_register_bytes(const struct v8_state *state, const struct runtime_step *step, int32_t type)
{
	if (type == state->heap.layout.entry_frame || type == state->heap.layout.construct_entry_frame)
		return ENTRY_SAVED_BYTES;
	/* Older versions do not mark the frames of regular expressions. C++ calls no other JIT code, though. */
	uint64_t caller = strip_signature(step->caller_pc) - state->bias;
	bool is_regexp = HAS_LINK_REGISTER && step->note & V8_NOTE_JIT && caller < state->image.code_end &&
	                 !v8_image_builtin_at(&state->image, caller).at;
	return is_regexp ? REGEXP_SAVED_BYTES : 0;
}

static bool step_by_frame_pointer(struct v8_state *state, struct runtime_step *step)
{
	uint64_t fp, caller_fp, context = 0;
	if (!register_read(&step->registers, REGISTER_FP, &fp) || fp % WORD_BYTES)
		return false;
	stack_read(step->memory, fp + V8_FRAME_CONTEXT, &context);
	if (!stack_read(step->memory, fp, &caller_fp) || !stack_read(step->memory, fp + WORD_BYTES, &step->caller_pc))
		return false;
	step->caller_pc = resolve_resumption(state, step, step->caller_pc, caller_fp);
	/* V8's code preserves no other register. */
	step->registers.known = 0;
	register_write(&step->registers, REGISTER_FP, caller_fp);
	register_write(&step->registers, REGISTER_SP,
	               fp + 2 * (uint64_t)WORD_BYTES + saved_register_bytes(state, step, v8_frame_type(context)));
	return true;
}

/* The write barrier is a builtin that calls nothing but C++. Its caller is the only one that may have no frame. */
static bool may_be_write_barrier(struct v8_state *state, struct runtime_step *step)
{
	uint64_t context = 0;
	if (step->is_return_address)
		stack_read(step->memory, step->registers.values[REGISTER_FP] + V8_FRAME_CONTEXT, &context);
	return !HAS_LINK_REGISTER && step->note & V8_NOTE_BUILTIN && !state->has_stepped &&
	       (!step->is_return_address || v8_frame_type(context) == state->heap.layout.stub_frame);
}

static enum step_outcome step_from_v8(struct v8_state *state, struct runtime_step *step, uint64_t address,
                                      struct code builtin)
{
	struct v8_frame_shape shape = { .kind = V8_SHAPE_FRAMED };
	if (builtin.at && step->is_return_address && v8_follows_dispatch(builtin))
		step->note |= V8_NOTE_INTERPRETING;
	else if (builtin.at && (!step->is_return_address || state->may_follow_write_barrier))
		shape = shape_of_builtin(state, address, builtin);
	else if (!step->is_return_address)
		shape = shape_of_jit_code(state, step);
	state->may_follow_write_barrier = may_be_write_barrier(state, step);
	state->has_stepped = true;
	if (shape.kind != V8_SHAPE_FRAMED && step_without_frame(state, step, shape))
		return STEP_TAKEN;
	return step_by_frame_pointer(state, step) ? STEP_TAKEN : STEP_FAILED;
}

enum step_outcome v8_step(struct v8_state *state, struct runtime_step *step)
{
	if (!step->is_return_address)
		state->has_stepped = state->may_follow_write_barrier = false;
	uint64_t address = find_elf_address(state, step), inside = address - step->is_return_address;
	struct code builtin = address ? v8_image_builtin_at(&state->image, address) : (struct code){ 0 };
	if (builtin.at || !step->region->table) {
		step->note = !builtin.at ? V8_NOTE_JIT : V8_NOTE_BUILTIN | (step->region->table ? 0 : V8_NOTE_COPIED);
		return step_from_v8(state, step, address, builtin);
	}
	if (address && inside >= state->image.collector.start && inside < state->image.collector.end)
		step->note = V8_NOTE_COLLECTING;
	return STEP_DECLINED;
}
