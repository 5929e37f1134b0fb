/* The state of one step out of a frame in the code cache, and the ways to find and confirm its caller. */
#pragma once

#include "runtime/hotspot/note.h"
#include "runtime/hotspot/sites.h"
#include "unwind/runtime_step.h"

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

/* These return 0 for what is not known. A slot is counted in words from a frame pointer. */
uint64_t stepper_word(struct stepper *stepper, uint64_t address);
uint64_t stepper_slot(struct stepper *stepper, uint64_t fp, int slot);
uint64_t stepper_register(const struct stepper *stepper, unsigned number);

/* The value of the register in which a caller passes its stack pointer to the interpreter. */
uint64_t stepper_passed_sp(const struct stepper *stepper);

/* The caller of a frame whose saved frame pointer and return address are at `record`. */
struct position caller_at_record(struct stepper *stepper, uint64_t record);

bool is_near_above(uint64_t address, uint64_t sp, uint64_t limit_bytes);

/* Makes the step. It always returns true. */
bool stepper_take(struct stepper *stepper, struct position caller);

/* Makes the step if the caller leads to that many real frames, and returns whether it did. */
bool stepper_try(struct stepper *stepper, struct position caller, unsigned confirming_count);

/* Whether the record lies in the copied stack. If not, the unwinder learns that too little was copied. */
bool stepper_has_record(struct stepper *stepper, uint64_t record);

/* The caller of the current frame, if that frame has this shape. */
struct position caller_for_shape(struct stepper *stepper, enum frame_shape shape);

/* This and the next two make the step if they find a real caller, and return whether they did. */
bool stepper_try_frame_pointer(struct stepper *stepper);

/* For code that has pushed an unknown amount. `lowest_sp` is the caller's stack pointer if it has pushed nothing. */
bool stepper_search(struct stepper *stepper, uint64_t lowest_sp, bool has_record);

/* For code between a call and the callee's frame, which may have moved the return address and the stack pointer. */
bool step_from_dispatch(struct stepper *stepper);

void stepper_note(struct stepper *stepper, named_frame frame, enum vm_activity activity);
