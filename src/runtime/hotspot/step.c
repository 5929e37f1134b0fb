/*
 * A compiled frame has a fixed size, and an interpreted one has a frame pointer. That is all that a frame needs which
 * has called another Java method. An interrupted frame may be half built, though, and stubs follow no common rule. For
 * those, the possible callers are tried from the likeliest on, and the first that leads to real frames is taken.
 */
#include "runtime/hotspot/step.h"

#include "base/memory.h"
#include "runtime/hotspot/interpreted_step.h"

static bool try_other_shapes(struct stepper *stepper)
{
	static const enum frame_shape SHAPES[] = { SHAPE_COMPLETE, SHAPE_NONE, SHAPE_RECORD };
	/* The link register keeps a real return address long after the call has returned. */
	for (size_t i = 0; i < (HAS_LINK_REGISTER ? 1 : COUNT_OF(SHAPES)); i++)
		if (stepper_try(stepper, caller_for_shape(stepper, SHAPES[i]), CONFIRMING_FRAMES))
			return true;
	return false;
}

static bool step_from_method(struct stepper *stepper)
{
	const struct located_pc *located = &stepper->located;
	enum frame_shape shape = located->is_return_address ? SHAPE_COMPLETE : located->site.shape;
	uint64_t caller_sp = stepper->frame.sp + located->blob->frame_bytes;
	/* The frames of a virtual thread lie at a varying distance below the frame that entered them. */
	if (shape == SHAPE_COMPLETE && located->site.has_frame_pointer && stepper_try_frame_pointer(stepper))
		return true;
	if (shape == SHAPE_COMPLETE && !stepper_has_record(stepper, caller_sp - RECORD_BYTES))
		return false;
	struct position caller = caller_for_shape(stepper, shape);
	if (stepper_try(stepper, caller, located->site.is_described ? 1 : CONFIRMING_FRAMES))
		return true;
	/* If the code of a caller has been freed, a search would skip its frame. */
	const struct vm *vm = &stepper->code->vm;
	bool is_in_code_cache = blobs_find_heap(&stepper->code->blobs, caller.pc);
	bool may_be_freed = vm_may_have_freed_since(vm, vm->sample_ns) || vm->counters.is_unreadable;
	if (is_in_code_cache && (located->site.is_described || may_be_freed))
		return stepper_take(stepper, caller);
	if (!located->is_return_address && try_other_shapes(stepper))
		return true;
	/* The intrinsics that link method handles are wrappers without a frame. */
	if (!located->blob->frame_bytes)
		return step_from_dispatch(stepper);
	/* The slow paths of the collectors' barriers push registers. */
	return stepper_search(stepper, caller_sp, true) || (is_in_code_cache && stepper_take(stepper, caller));
}

static enum step_outcome step_from_stub(struct stepper *stepper)
{
	const struct located_pc *located = &stepper->located;
	struct position frame = stepper->frame;
	if (located->blob->kind == BLOB_DISPATCH)
		return step_from_dispatch(stepper) ? STEP_TAKEN : STEP_FAILED;
	enum frame_shape shape = located->is_return_address ? SHAPE_COMPLETE : located->site.shape;
	bool has_size = shape != SHAPE_COMPLETE || located->blob->frame_bytes;
	if (has_size && stepper_try(stepper, caller_for_shape(stepper, shape), CONFIRMING_FRAMES))
		return STEP_TAKEN;
	if (shape == SHAPE_COMPLETE && located->site.has_frame_pointer && stepper_try_frame_pointer(stepper))
		return STEP_TAKEN;
	/* Native code calls some stubs too, and a search would skip its frames. */
	struct position on_entry = caller_for_shape(stepper, SHAPE_NONE),
			by_record = caller_at_record(stepper, frame.fp);
	const struct vm *vm = &stepper->code->vm;
	if (strcasestr(located->blob->name, "upcall") ||
	    (!located->is_return_address && vm_library_holds(vm, on_entry.pc)) ||
	    (located->site.has_frame_pointer && vm_library_holds(vm, by_record.pc)))
		return STEP_DECLINED;
	if (has_size && blobs_find_heap(&stepper->code->blobs, caller_for_shape(stepper, shape).pc))
		return stepper_take(stepper, caller_for_shape(stepper, shape)) ? STEP_TAKEN : STEP_FAILED;
	if (!located->is_return_address && !located->site.has_frame_pointer &&
	    stepper_try(stepper, on_entry, CONFIRMING_FRAMES))
		return STEP_TAKEN;
	return stepper_search(stepper, frame.sp + WORD_BYTES, false) ? STEP_TAKEN : STEP_FAILED;
}

static enum step_outcome step_from_located_pc(struct stepper *stepper)
{
	struct located_pc *located = &stepper->located;
	if (located->blob->kind == BLOB_INTERPRETER)
		return step_from_interpreter(stepper) ? STEP_TAKEN : STEP_FAILED;
	struct located_pc named = *located;
	if (located->is_return_address && is_deoptimization_handler(located->blob, located->pc)) {
		uint64_t original_pc = stepper_word(stepper, stepper->frame.sp + located->blob->original_pc_offset);
		named = locate_pc(stepper->code, strip_signature(original_pc), true);
	}
	if (named.blob == located->blob) {
		name_located_pc(stepper->code, &named);
		stepper_note(stepper, named.site.frame, named.site.activity);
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
	stepper.frame = (struct position){ step->pc, stepper_register(&stepper, REGISTER_SP),
		                           stepper_register(&stepper, REGISTER_FP) };
	step->note = NOTE_IS_GENERATED;
	if (routines_is_call_stub_return(&code->routines, &code->vm, step->pc)) {
		step->note |= NOTE_IS_HIDDEN;
		bool has_caller = stepper_has_record(&stepper, stepper.frame.fp) &&
		                  stepper_take(&stepper, caller_at_record(&stepper, stepper.frame.fp));
		return has_caller ? STEP_TAKEN : STEP_FAILED;
	}
	stepper.located = locate_pc(code, step->pc, step->is_return_address);
	enum step_outcome outcome = stepper.located.blob ? step_from_located_pc(&stepper) : STEP_FAILED;
	/* Such a snapshot lacks the words between the frame records, so it can only be named. */
	return step->memory->snapshot->has_only_frame_records ? STEP_DECLINED : outcome;
}
