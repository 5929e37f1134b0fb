#include "runtime/hotspot/stepper.h"

#include "base/memory.h"

uint64_t stepper_word(struct stepper *stepper, uint64_t address)
{
	uint64_t word = 0;
	stack_read(&stepper->memory, address, &word);
	return word;
}

uint64_t stepper_slot(struct stepper *stepper, uint64_t fp, int slot)
{
	return stepper_word(stepper, fp + (uint64_t)slot * WORD_BYTES);
}

uint64_t stepper_register(const struct stepper *stepper, unsigned number)
{
	uint64_t value = 0;
	register_read(&stepper->step->registers, number, &value);
	return value;
}

uint64_t stepper_passed_sp(const struct stepper *stepper)
{
	return stepper_register(stepper, HAS_LINK_REGISTER && stepper->code->vm.layout.version >= 20 ? 19 : 13);
}

struct position caller_at_record(struct stepper *stepper, uint64_t record)
{
	return (struct position){ strip_signature(stepper_word(stepper, record + WORD_BYTES)), record + RECORD_BYTES,
		                  stepper_word(stepper, record) };
}

bool is_near_above(uint64_t address, uint64_t sp, uint64_t limit_bytes)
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
			        methods_find(&code->methods, &code->vm, stepper_slot(stepper, frame.fp, SLOT_METHOD)));
		if (located.blob->kind != BLOB_COMPILED)
			return true;
		uint64_t record = frame.sp + located.blob->frame_bytes - RECORD_BYTES, word;
		if (!stack_read(&stepper->memory, record + WORD_BYTES, &word))
			return true;
		frame = caller_at_record(stepper, record);
	}
	return true;
}

bool stepper_take(struct stepper *stepper, struct position caller)
{
	struct runtime_step *step = stepper->step;
	/* Java code has no callee-saved registers. */
	step->registers.known = 0;
	register_write(&step->registers, REGISTER_SP, caller.sp);
	register_write(&step->registers, REGISTER_FP, caller.fp);
	step->caller_pc = caller.pc;
	return true;
}

bool stepper_try(struct stepper *stepper, struct position caller, unsigned confirming_count)
{
	return is_near_above(caller.sp, stepper->frame.sp, EXTENSION_LIMIT_BYTES) &&
	       is_real(stepper, caller, confirming_count) && stepper_take(stepper, caller);
}

bool stepper_has_record(struct stepper *stepper, uint64_t record)
{
	uint64_t word;
	return stack_read(stepper->step->memory, record + WORD_BYTES, &word);
}

struct position caller_for_shape(struct stepper *stepper, enum frame_shape shape)
{
	struct position frame = stepper->frame;
	uint32_t frame_bytes = stepper->located.blob->frame_bytes;
	if (shape == SHAPE_COMPLETE)
		return caller_at_record(stepper, frame.sp + frame_bytes - RECORD_BYTES);
	if (shape == SHAPE_RECORD)
		return caller_at_record(stepper, frame.sp);
	frame.sp += shape == SHAPE_ALLOCATED ? frame_bytes : CALL_PUSHES_BYTES;
	frame.pc = HAS_LINK_REGISTER ? strip_signature(stepper_register(stepper, REGISTER_RETURN))
	                             : stepper_word(stepper, frame.sp - WORD_BYTES);
	return frame;
}

bool stepper_try_frame_pointer(struct stepper *stepper)
{
	return is_near_above(stepper->frame.fp, stepper->frame.sp, PUSH_LIMIT_BYTES) &&
	       stepper_try(stepper, caller_at_record(stepper, stepper->frame.fp), CONFIRMING_FRAMES);
}

bool stepper_search(struct stepper *stepper, uint64_t lowest_sp, bool has_record)
{
	for (uint64_t pushed_bytes = 0; pushed_bytes <= PUSH_LIMIT_BYTES; pushed_bytes += WORD_BYTES) {
		struct position caller = caller_at_record(stepper, lowest_sp + pushed_bytes - RECORD_BYTES);
		if (!blobs_find_heap(&stepper->code->blobs, caller.pc))
			continue;
		struct position with_own_fp = { caller.pc, caller.sp, stepper->frame.fp };
		if ((!has_record && stepper_try(stepper, with_own_fp, CONFIRMING_FRAMES)) ||
		    stepper_try(stepper, caller, CONFIRMING_FRAMES))
			return true;
	}
	return false;
}

/*
 * On arm64 an adapter makes a frame record to call the JVM. From version 21 on it may also push two registers, and then
 * a record, while it checks that its method is still loaded.
 */
static bool step_from_pushing_adapter(struct stepper *stepper, bool has_link_register)
{
	struct position caller = caller_for_shape(stepper, SHAPE_NONE);
	for (int pair_count = 1; has_link_register && pair_count <= 2; pair_count++) {
		caller.sp += RECORD_BYTES;
		if (stepper_try(stepper, caller, CONFIRMING_FRAMES))
			return true;
	}
	/* An adapter's own record returns to compiled code, unlike most that the frame pointer could be left at. */
	const struct blob *blob = locate_pc(stepper->code, caller_at_record(stepper, stepper->frame.fp).pc, true).blob;
	return !has_link_register && blob && blob->kind == BLOB_COMPILED && stepper_try_frame_pointer(stepper);
}

bool step_from_dispatch(struct stepper *stepper)
{
	struct position frame = stepper->frame;
	uint64_t sp = stepper_passed_sp(stepper),
		 moved_pc = strip_signature(stepper_register(stepper, REGISTER_MOVED_RETURN));
	struct position on_entry = caller_for_shape(stepper, SHAPE_NONE);
	bool has_passed_sp = is_near_above(sp, frame.sp, EXTENSION_LIMIT_BYTES);
	bool is_interpreter = stepper->located.blob->kind == BLOB_INTERPRETER;
	bool is_arm64_stub = HAS_LINK_REGISTER && stepper->located.blob->kind == BLOB_DISPATCH;
	/* Once an adapter has called something, the link register leads back into the adapter. */
	if (is_arm64_stub && (stepper->step->is_return_address ||
	                      locate_pc(stepper->code, on_entry.pc, true).blob == stepper->located.blob))
		return step_from_pushing_adapter(stepper, false);
	/* A stack pointer in the register may be left over from an older call, except in the interpreter. */
	bool is_sp_current = has_passed_sp && (is_interpreter || sp - frame.sp <= PUSH_LIMIT_BYTES);
	const struct position candidates[] = {
		{ is_interpreter && has_passed_sp ? 0 : on_entry.pc, on_entry.sp, frame.fp },
		{ is_sp_current ? on_entry.pc : 0, sp, frame.fp },
		{ is_sp_current ? moved_pc : 0, sp, frame.fp },
		{ moved_pc, frame.sp, frame.fp },
		/* The entry has pushed the caller's frame pointer. */
		{ is_interpreter ? stepper_word(stepper, frame.sp + WORD_BYTES) : 0, sp, frame.fp },
		/* An adapter calls the JVM to patch its caller. */
		{ is_sp_current && stepper->step->is_return_address ? stepper_word(stepper, sp) : 0, sp + WORD_BYTES,
		  frame.fp },
	};
	for (size_t i = 0; i < COUNT_OF(candidates); i++)
		if (stepper_try(stepper, candidates[i], CONFIRMING_FRAMES))
			return true;
	if (is_arm64_stub)
		return step_from_pushing_adapter(stepper, true);
	return !HAS_LINK_REGISTER && stepper_search(stepper, frame.sp + WORD_BYTES, false);
}

void stepper_note(struct stepper *stepper, named_frame frame, enum vm_activity activity)
{
	stepper->step->note |= frame | (uint64_t)activity << NOTE_ACTIVITY_SHIFT;
}
