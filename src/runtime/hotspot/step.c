/*
 * A compiled frame has a fixed size, and an interpreted one has a frame pointer. That is all that a frame needs which
 * has called another Java method. An interrupted frame may be half built, though, and stubs follow no common rule. For
 * those, the possible callers are tried from the likeliest on, and the first that leads to real frames is taken.
 */
#include "runtime/hotspot/step.h"

#include "base/memory.h"

/* The slots of an interpreted frame, in words from its frame pointer, and the interpreter's registers. */
enum {
	SLOT_CALLER_SP = -1,
	SLOT_METHOD = -3
};
#if defined(__x86_64__)
enum {
	SLOT_BYTECODE = -8,
	/* rbx and r13 */
	REGISTER_METHOD = 3,
	REGISTER_BYTECODE = 13,
	/* Adapters and method entries keep the return address in rax while they move arguments. */
	REGISTER_MOVED_RETURN = 0,
};
#else
enum {
	SLOT_BYTECODE = -9,
	REGISTER_METHOD = 12,
	REGISTER_BYTECODE = 22,
	REGISTER_MOVED_RETURN = REGISTER_RETURN
};
#endif

enum {
	RECORD_BYTES = 2 * WORD_BYTES,
	/* A caller that was searched for must lead to this many real frames. */
	CONFIRMING_FRAMES = 3,
	/* The most that a stub pushes, with all vector registers. */
	PUSH_LIMIT_BYTES = 4096,
	/* The most by which an interpreted frame, or the arguments of an adapter, can move the stack pointer. */
	EXTENSION_LIMIT_BYTES = 1 << 20,
};

/* A position on the stack. `fp` is 0 if it is not known. */
struct position {
	uint64_t pc, sp, fp;
};

struct stepper {
	struct vm_code *code;
	struct runtime_step *step;
	struct position frame;
	struct located_pc located;
	/* Reads of mere candidates go through this copy, so that they do not count as a lack of copied stack. */
	struct stack_memory memory;
};

static uint64_t word_at(struct stepper *stepper, uint64_t address)
{
	uint64_t word = 0;
	stack_read(&stepper->memory, address, &word);
	return word;
}

static uint64_t slot_of(struct stepper *stepper, uint64_t fp, int slot)
{
	return word_at(stepper, fp + (uint64_t)slot * WORD_BYTES);
}

static uint64_t register_value(const struct stepper *stepper, unsigned number)
{
	uint64_t value = 0;
	register_read(&stepper->step->registers, number, &value);
	return value;
}

/* The register in which a caller passes its stack pointer to the interpreter. */
static uint64_t passed_sp(const struct stepper *stepper)
{
	return register_value(stepper, HAS_LINK_REGISTER && stepper->code->vm.layout.version >= 20 ? 19 : 13);
}

static struct position caller_at_record(struct stepper *stepper, uint64_t record)
{
	return (struct position){ strip_signature(word_at(stepper, record + WORD_BYTES)), record + RECORD_BYTES,
		                  word_at(stepper, record) };
}

/* The interpreter extends its caller's frame with the callee's local variables, and saves the true stack pointer. */
static struct position caller_of_interpreted(struct stepper *stepper, uint64_t fp)
{
	struct position caller = caller_at_record(stepper, fp);
	caller.sp = slot_of(stepper, fp, SLOT_CALLER_SP);
	return caller;
}

static bool is_near_above(uint64_t address, uint64_t sp, uint64_t limit_bytes)
{
	return address - sp <= limit_bytes && address % WORD_BYTES == 0;
}

/* Whether a call can return to this position, and to those of `count - 1` of its callers. */
static bool is_real(struct stepper *stepper, struct position frame, unsigned count)
{
	struct vm_code *code = stepper->code;
	bool is_thorough = count > 1;
	for (; count; count--) {
		struct located_pc located = locate_pc(code, frame.pc, true);
		if (!located.blob || !(located.site.can_be_returned_to || is_return_barrier(&located)))
			return false;
		if (located.blob->kind == BLOB_INTERPRETER && located.site.has_frame_pointer)
			return is_near_above(frame.fp, frame.sp, EXTENSION_LIMIT_BYTES) &&
			       (!is_thorough ||
			        methods_find(&code->methods, &code->vm, slot_of(stepper, frame.fp, SLOT_METHOD)));
		if (located.blob->kind != BLOB_COMPILED)
			return true;
		uint64_t record = frame.sp + located.blob->frame_bytes - RECORD_BYTES, word;
		if (!stack_read(&stepper->memory, record + WORD_BYTES, &word))
			return true;
		frame = caller_at_record(stepper, record);
	}
	return true;
}

static bool take(struct stepper *stepper, struct position caller)
{
	struct runtime_step *step = stepper->step;
	/* Java code has no callee-saved registers. */
	step->registers.known = 0;
	register_write(&step->registers, REGISTER_SP, caller.sp);
	register_write(&step->registers, REGISTER_FP, caller.fp);
	step->caller_pc = caller.pc;
	return true;
}

static bool try_caller(struct stepper *stepper, struct position caller, unsigned confirming_count)
{
	return is_near_above(caller.sp, stepper->frame.sp, EXTENSION_LIMIT_BYTES) &&
	       is_real(stepper, caller, confirming_count) && take(stepper, caller);
}

/* The unwinder learns from the last read whether too little of the stack was copied. */
static bool is_record_copied(struct stepper *stepper, uint64_t record)
{
	uint64_t word;
	return stack_read(stepper->step->memory, record + WORD_BYTES, &word);
}

static struct position caller_for_shape(struct stepper *stepper, enum frame_shape shape)
{
	struct position frame = stepper->frame;
	uint32_t frame_bytes = stepper->located.blob->frame_bytes;
	if (shape == SHAPE_COMPLETE)
		return caller_at_record(stepper, frame.sp + frame_bytes - RECORD_BYTES);
	if (shape == SHAPE_RECORD)
		return caller_at_record(stepper, frame.sp);
	frame.sp += shape == SHAPE_ALLOCATED ? frame_bytes : CALL_PUSHES_BYTES;
	frame.pc = HAS_LINK_REGISTER ? strip_signature(register_value(stepper, REGISTER_RETURN))
	                             : word_at(stepper, frame.sp - WORD_BYTES);
	return frame;
}

static bool try_frame_pointer(struct stepper *stepper)
{
	return is_near_above(stepper->frame.fp, stepper->frame.sp, PUSH_LIMIT_BYTES) &&
	       try_caller(stepper, caller_at_record(stepper, stepper->frame.fp), CONFIRMING_FRAMES);
}

/* For code that has pushed an unknown amount. `lowest_sp` is the caller's stack pointer if it has pushed nothing. */
static bool search_caller(struct stepper *stepper, uint64_t lowest_sp, bool has_record)
{
	for (uint64_t pushed_bytes = 0; pushed_bytes <= PUSH_LIMIT_BYTES; pushed_bytes += WORD_BYTES) {
		struct position caller = caller_at_record(stepper, lowest_sp + pushed_bytes - RECORD_BYTES);
		if (!blobs_find_heap(&stepper->code->blobs, caller.pc))
			continue;
		struct position with_own_fp = { caller.pc, caller.sp, stepper->frame.fp };
		if ((!has_record && try_caller(stepper, with_own_fp, CONFIRMING_FRAMES)) ||
		    try_caller(stepper, caller, CONFIRMING_FRAMES))
			return true;
	}
	return false;
}

/* For code between a call and the callee's frame, which may have moved the return address and the stack pointer. */
static bool step_from_dispatch(struct stepper *stepper)
{
	struct position frame = stepper->frame;
	uint64_t sp = passed_sp(stepper), moved_pc = strip_signature(register_value(stepper, REGISTER_MOVED_RETURN));
	struct position on_entry = caller_for_shape(stepper, SHAPE_NONE);
	bool has_passed_sp = is_near_above(sp, frame.sp, EXTENSION_LIMIT_BYTES);
	bool is_interpreter = stepper->located.blob->kind == BLOB_INTERPRETER;
	/* A stack pointer in the register may be left over from an older call, except in the interpreter. */
	bool is_sp_current = has_passed_sp && (is_interpreter || sp - frame.sp <= PUSH_LIMIT_BYTES);
	const struct position candidates[] = {
		{ is_interpreter && has_passed_sp ? 0 : on_entry.pc, on_entry.sp, frame.fp },
		{ is_sp_current ? on_entry.pc : 0, sp, frame.fp },
		{ is_sp_current ? moved_pc : 0, sp, frame.fp },
		{ moved_pc, frame.sp, frame.fp },
		/* The entry has pushed the caller's frame pointer. */
		{ is_interpreter ? word_at(stepper, frame.sp + WORD_BYTES) : 0, sp, frame.fp },
		/* An adapter calls the JVM to patch its caller. */
		{ is_sp_current && stepper->step->is_return_address ? word_at(stepper, sp) : 0, sp + WORD_BYTES,
		  frame.fp },
	};
	for (size_t i = 0; i < COUNT_OF(candidates); i++)
		if (try_caller(stepper, candidates[i], CONFIRMING_FRAMES))
			return true;
	return !HAS_LINK_REGISTER && search_caller(stepper, frame.sp + WORD_BYTES, false);
}

static void note_frame(struct stepper *stepper, named_frame frame, enum vm_activity activity)
{
	stepper->step->note |= frame | (uint64_t)activity << NOTE_ACTIVITY_SHIFT;
}

/* The entry of a synchronized method makes room for its monitor just before it locks it. */
static bool has_monitor(struct stepper *stepper)
{
	enum {
		SLOT_MONITORS = SLOT_BYTECODE - 1
	};
	uint64_t fp = stepper->frame.fp, top = slot_of(stepper, fp, SLOT_MONITORS);
	/* Without monitors, the slot points to itself. Version 22 turned the address into a number of words. */
	return top != fp + (uint64_t)SLOT_MONITORS * WORD_BYTES && top != (uint64_t)SLOT_MONITORS;
}

static enum vm_activity interpreted_activity(struct stepper *stepper, const struct method *method)
{
	enum vm_activity activity = stepper->located.site.activity;
	if (!method->code_size)
		return method->activity ?: activity;
	if (activity == ACTIVITY_MAYBE_LOCKING)
		return has_monitor(stepper) ? ACTIVITY_LOCKING : ACTIVITY_OTHER;
	return activity;
}

static void name_interpreted_frame(struct stepper *stepper, uint64_t method_address, bool has_bytecode_slot)
{
	struct vm_code *code = stepper->code;
	struct method *method = methods_find(&code->methods, &code->vm, method_address);
	if (!method)
		return;
	uint64_t index = 0;
	if (has_bytecode_slot && method->code_size) {
		/* The slot is brought up to date only before a call. */
		index = register_value(stepper, REGISTER_BYTECODE) - method->code;
		if (stepper->step->is_return_address || index >= method->code_size)
			index = slot_of(stepper, stepper->frame.fp, SLOT_BYTECODE) - method->code;
		if (index >= method->code_size)
			return;
	}
	note_frame(stepper, method_name_frame(method, &code->vm, (int32_t)index, 0),
	           interpreted_activity(stepper, method));
}

/* The method's frame is gone, so the time goes to its caller. */
static bool step_from_returning_method(struct stepper *stepper)
{
	/* The pairs are for a method with bytecodes (r13 and rbx) and for a native one (rdi and r11). */
	static const unsigned REGISTERS[][2] = { { 13, 3 }, { 5, 11 } };
	struct position frame = stepper->frame;
	stepper->step->note |= NOTE_IS_HIDDEN;
	if (HAS_LINK_REGISTER)
		return try_caller(stepper, caller_for_shape(stepper, SHAPE_NONE), CONFIRMING_FRAMES);
	for (size_t i = 0; i < COUNT_OF(REGISTERS); i++) {
		frame.pc = stepper->located.site.shape == SHAPE_LEFT ? word_at(stepper, stepper->frame.sp)
		                                                     : register_value(stepper, REGISTERS[i][0]);
		frame.sp = register_value(stepper, REGISTERS[i][1]);
		if (try_caller(stepper, frame, CONFIRMING_FRAMES))
			return true;
	}
	return false;
}

/* Some barriers of the collectors save the frame pointer, and point it to the saved value while they call the JVM. */
static void leave_barrier_record(struct stepper *stepper)
{
	uint64_t fp = stepper->frame.fp, above;
	/* A real record has a return address above the saved frame pointer. */
	if (stack_read(&stepper->memory, fp + WORD_BYTES, &above) &&
	    !blobs_find_heap(&stepper->code->blobs, strip_signature(above)) &&
	    is_near_above(word_at(stepper, fp), fp, EXTENSION_LIMIT_BYTES))
		stepper->frame.fp = word_at(stepper, fp);
}

static bool step_from_interpreter(struct stepper *stepper)
{
	bool is_interrupted = !stepper->step->is_return_address;
	if (!stepper->located.site.has_frame_pointer) {
		/* The entries of intrinsics reuse the register, so it names a method only if a frame will be built. */
		if (stepper->located.site.builds_frame)
			name_interpreted_frame(stepper, register_value(stepper, REGISTER_METHOD), false);
		else
			note_frame(stepper, runtime_name_state(stepper->code->vm.host, "[stub: intrinsic]"),
			           ACTIVITY_OTHER);
		return step_from_dispatch(stepper);
	}
	if (is_interrupted && stepper->located.site.shape != SHAPE_COMPLETE)
		return step_from_returning_method(stepper);
	leave_barrier_record(stepper);
	struct position frame = stepper->frame;
	if (!is_near_above(frame.fp, frame.sp, EXTENSION_LIMIT_BYTES))
		return false;
	if (!is_record_copied(stepper, frame.fp)) {
		stepper->step->note |= NOTE_IS_HIDDEN;
		return false;
	}
	struct position caller = caller_of_interpreted(stepper, frame.fp);
	int64_t pushed_words = (int64_t)(frame.fp - frame.sp) / WORD_BYTES;
	name_interpreted_frame(stepper,
	                       pushed_words >= -SLOT_METHOD ? slot_of(stepper, frame.fp, SLOT_METHOD)
	                                                    : register_value(stepper, REGISTER_METHOD),
	                       pushed_words >= -SLOT_BYTECODE);
	/* The method's entry may not have saved the caller's stack pointer yet. */
	if (is_interrupted && stepper->located.site.builds_frame)
		return (pushed_words && try_caller(stepper, caller, CONFIRMING_FRAMES)) ||
		       try_caller(stepper, (struct position){ caller.pc, passed_sp(stepper), caller.fp },
		                  CONFIRMING_FRAMES);
	return caller.sp > frame.fp && blobs_find_heap(&stepper->code->blobs, caller.pc) && take(stepper, caller);
}

static bool try_other_shapes(struct stepper *stepper)
{
	static const enum frame_shape SHAPES[] = { SHAPE_COMPLETE, SHAPE_NONE, SHAPE_RECORD };
	/* The link register keeps a real return address long after the call has returned. */
	for (size_t i = 0; i < (HAS_LINK_REGISTER ? 1 : COUNT_OF(SHAPES)); i++)
		if (try_caller(stepper, caller_for_shape(stepper, SHAPES[i]), CONFIRMING_FRAMES))
			return true;
	return false;
}

static bool step_from_method(struct stepper *stepper)
{
	const struct located_pc *located = &stepper->located;
	enum frame_shape shape = located->is_return_address ? SHAPE_COMPLETE : located->site.shape;
	uint64_t caller_sp = stepper->frame.sp + located->blob->frame_bytes;
	/* The frames of a virtual thread lie at a varying distance below the frame that entered them. */
	if (shape == SHAPE_COMPLETE && located->site.has_frame_pointer && try_frame_pointer(stepper))
		return true;
	if (shape == SHAPE_COMPLETE && !is_record_copied(stepper, caller_sp - RECORD_BYTES))
		return false;
	struct position caller = caller_for_shape(stepper, shape);
	if (try_caller(stepper, caller, located->site.is_described ? 1 : CONFIRMING_FRAMES))
		return true;
	/* If the code of a caller has been freed, a search would skip its frame. */
	const struct vm *vm = &stepper->code->vm;
	bool is_in_code_cache = blobs_find_heap(&stepper->code->blobs, caller.pc);
	bool may_be_freed = vm_may_have_freed_since(vm, vm->sample_ns) || vm->counters.is_unreadable;
	if (is_in_code_cache && (located->site.is_described || may_be_freed))
		return take(stepper, caller);
	if (!located->is_return_address && try_other_shapes(stepper))
		return true;
	/* The intrinsics that link method handles are wrappers without a frame. */
	if (!located->blob->frame_bytes)
		return step_from_dispatch(stepper);
	/* The slow paths of the collectors' barriers push registers. */
	return search_caller(stepper, caller_sp, true) || (is_in_code_cache && take(stepper, caller));
}

static enum step_outcome step_from_stub(struct stepper *stepper)
{
	const struct located_pc *located = &stepper->located;
	struct position frame = stepper->frame;
	if (located->blob->kind == BLOB_DISPATCH)
		return step_from_dispatch(stepper) ? STEP_TAKEN : STEP_FAILED;
	enum frame_shape shape = located->is_return_address ? SHAPE_COMPLETE : located->site.shape;
	bool has_size = shape != SHAPE_COMPLETE || located->blob->frame_bytes;
	if (has_size && try_caller(stepper, caller_for_shape(stepper, shape), CONFIRMING_FRAMES))
		return STEP_TAKEN;
	if (shape == SHAPE_COMPLETE && located->site.has_frame_pointer && try_frame_pointer(stepper))
		return STEP_TAKEN;
	/* Native code calls some stubs too, and a search would skip its frames. */
	struct position on_entry = caller_for_shape(stepper, SHAPE_NONE),
			by_record = caller_at_record(stepper, frame.fp);
	const struct vm *vm = &stepper->code->vm;
	if (strstr(located->blob->name, "pcall") ||
	    (!located->is_return_address && vm_library_holds(vm, on_entry.pc)) ||
	    (located->site.has_frame_pointer && vm_library_holds(vm, by_record.pc)))
		return STEP_DECLINED;
	if (has_size && blobs_find_heap(&stepper->code->blobs, caller_for_shape(stepper, shape).pc))
		return take(stepper, caller_for_shape(stepper, shape)) ? STEP_TAKEN : STEP_FAILED;
	if (!located->is_return_address && !located->site.has_frame_pointer &&
	    try_caller(stepper, on_entry, CONFIRMING_FRAMES))
		return STEP_TAKEN;
	return search_caller(stepper, frame.sp + WORD_BYTES, false) ? STEP_TAKEN : STEP_FAILED;
}

static enum step_outcome step_from_located_pc(struct stepper *stepper)
{
	struct located_pc *located = &stepper->located;
	if (located->blob->kind == BLOB_INTERPRETER)
		return step_from_interpreter(stepper) ? STEP_TAKEN : STEP_FAILED;
	struct located_pc named = *located;
	if (located->is_return_address && is_deoptimization_handler(located->blob, located->pc)) {
		uint64_t original_pc = word_at(stepper, stepper->frame.sp + located->blob->original_pc_offset);
		named = locate_pc(stepper->code, strip_signature(original_pc), true);
	}
	if (named.blob == located->blob) {
		name_located_pc(stepper->code, &named);
		note_frame(stepper, named.site.frame, named.site.activity);
		located->site.has_frame_pointer = named.site.has_frame_pointer;
	}
	if (blob_is_method(located->blob))
		return step_from_method(stepper) ? STEP_TAKEN : STEP_FAILED;
	stepper->step->note |= NOTE_IS_STUB;
	return step_from_stub(stepper);
}

enum step_outcome hotspot_step(struct vm_code *code, struct runtime_step *step)
{
	if (step->region->table || !blobs_find_heap(&code->blobs, step->pc))
		return STEP_DECLINED;
	struct stepper stepper = { .code = code, .step = step, .memory = *step->memory };
	stepper.frame = (struct position){ step->pc, register_value(&stepper, REGISTER_SP),
		                           register_value(&stepper, REGISTER_FP) };
	step->note = NOTE_IS_GENERATED;
	if (routines_is_call_stub_return(&code->routines, &code->vm, step->pc)) {
		step->note |= NOTE_IS_HIDDEN;
		bool has_caller = is_record_copied(&stepper, stepper.frame.fp) &&
		                  take(&stepper, caller_at_record(&stepper, stepper.frame.fp));
		return has_caller ? STEP_TAKEN : STEP_FAILED;
	}
	stepper.located = locate_pc(code, step->pc, step->is_return_address);
	enum step_outcome outcome = stepper.located.blob ? step_from_located_pc(&stepper) : STEP_FAILED;
	/* Such a snapshot lacks the words between the frame records, so it can only be named. */
	return step->memory->snapshot->has_only_frame_records ? STEP_DECLINED : outcome;
}
