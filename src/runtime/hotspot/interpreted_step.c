#include "runtime/hotspot/interpreted_step.h"

#include "base/memory.h"

/*
 * The interpreter extends its caller's frame with the callee's local variables, and saves the true stack pointer. On
 * arm64, an interpreted caller's stack pointer lies below all the room for its operands, and the callee's frame takes
 * what is unused of that room. Such a caller then ends where the callee begins.
 */
static struct position with_saved_sp(struct position caller, uint64_t saved_sp)
{
	if (!HAS_LINK_REGISTER || !is_near_above(caller.sp, saved_sp, EXTENSION_LIMIT_BYTES))
		caller.sp = saved_sp;
	return caller;
}

/* The entry of a synchronized method makes room for its monitor just before it locks it. */
static bool has_monitor(struct stepper *stepper)
{
	enum {
		SLOT_MONITORS = SLOT_BYTECODE - 1
	};
	uint64_t fp = stepper->frame.fp, top = stepper_slot(stepper, fp, SLOT_MONITORS);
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
		index = stepper_register(stepper, REGISTER_BYTECODE) - method->code;
		if (stepper->step->is_return_address || index >= method->code_size)
			index = stepper_slot(stepper, stepper->frame.fp, SLOT_BYTECODE) - method->code;
		if (index >= method->code_size)
			return;
	}
	stepper_note(stepper, method_name_frame(method, &code->vm, (int32_t)index, 0),
	             interpreted_activity(stepper, method));
}

#if defined(__x86_64__)

static bool step_from_returning_method(struct stepper *stepper)
{
	/* The pairs are for a method with bytecodes (r13 and rbx) and for a native one (rdi and r11). */
	static const unsigned REGISTERS[][2] = { { 13, 3 }, { 5, 11 } };
	struct position frame = stepper->frame;
	for (size_t i = 0; i < COUNT_OF(REGISTERS); i++) {
		frame.pc = stepper->located.site.shape == SHAPE_LEFT ? stepper_word(stepper, stepper->frame.sp)
		                                                     : stepper_register(stepper, REGISTERS[i][0]);
		frame.sp = stepper_register(stepper, REGISTERS[i][1]);
		if (stepper_try(stepper, frame, CONFIRMING_FRAMES))
			return true;
	}
	return false;
}

#else

static bool step_from_returning_method(struct stepper *stepper)
{
	struct position caller =
		caller_for_shape(stepper, stepper->located.site.shape == SHAPE_LEFT ? SHAPE_RECORD : SHAPE_NONE);
	/* The caller's stack pointer is in x20. From version 25 on, a method with bytecodes has it in x9 first. */
	return (stepper->code->vm.layout.version >= 25 &&
	        stepper_try(stepper, with_saved_sp(caller, stepper_register(stepper, 9)), CONFIRMING_FRAMES)) ||
	       stepper_try(stepper, with_saved_sp(caller, stepper_register(stepper, 20)), CONFIRMING_FRAMES);
}

#endif

/* Some barriers of the collectors save the frame pointer, and point it to the saved value while they call the JVM. */
static void leave_barrier_record(struct stepper *stepper)
{
	uint64_t fp = stepper->frame.fp, above;
	/* A real record has a return address above the saved frame pointer. */
	if (stack_read(&stepper->memory, fp + WORD_BYTES, &above) &&
	    !blobs_find_heap(&stepper->code->blobs, strip_signature(above)) &&
	    is_near_above(stepper_word(stepper, fp), fp, EXTENSION_LIMIT_BYTES))
		stepper->frame.fp = stepper_word(stepper, fp);
}

bool step_from_interpreter(struct stepper *stepper)
{
	bool is_interrupted = !stepper->step->is_return_address;
	if (!stepper->located.site.has_frame_pointer) {
		/* The entries of intrinsics reuse the register, so it names a method only if a frame will be built. */
		if (stepper->located.site.builds_frame)
			name_interpreted_frame(stepper, stepper_register(stepper, REGISTER_METHOD), false);
		else
			stepper_note(stepper, runtime_name_state(stepper->code->vm.host, "[stub: intrinsic]"),
			             ACTIVITY_OTHER);
		return step_from_dispatch(stepper);
	}
	enum frame_shape shape = is_interrupted ? stepper->located.site.shape : SHAPE_COMPLETE;
	if (shape == SHAPE_LEFT || shape == SHAPE_RETURNING) {
		/* The method's frame is gone, so the time goes to its caller. */
		stepper->step->note |= NOTE_IS_HIDDEN;
		return step_from_returning_method(stepper);
	}
	leave_barrier_record(stepper);
	struct position frame = stepper->frame;
	if (!is_near_above(frame.fp, frame.sp, EXTENSION_LIMIT_BYTES))
		return false;
	if (!stepper_has_record(stepper, frame.fp)) {
		stepper->step->note |= NOTE_IS_HIDDEN;
		return false;
	}
	struct position by_record = caller_at_record(stepper, frame.fp);
	struct position caller = with_saved_sp(by_record, stepper_slot(stepper, frame.fp, SLOT_CALLER_SP));
	int64_t pushed_words = (int64_t)(frame.fp - frame.sp) / WORD_BYTES;
	name_interpreted_frame(stepper,
	                       pushed_words >= -SLOT_METHOD ? stepper_slot(stepper, frame.fp, SLOT_METHOD)
	                                                    : stepper_register(stepper, REGISTER_METHOD),
	                       pushed_words >= -SLOT_BYTECODE);
	/* The method's entry may not have saved the caller's stack pointer yet. */
	if (is_interrupted && stepper->located.site.builds_frame)
		return (pushed_words && shape != SHAPE_LINKED && stepper_try(stepper, caller, CONFIRMING_FRAMES)) ||
		       stepper_try(stepper, with_saved_sp(by_record, stepper_passed_sp(stepper)), CONFIRMING_FRAMES);
	return caller.sp > frame.fp && blobs_find_heap(&stepper->code->blobs, caller.pc) &&
	       stepper_take(stepper, caller);
}
