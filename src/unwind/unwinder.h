/* The unwinder: turns a snapshot of a thread's registers and stack into the addresses of its frames. */
#pragma once

#include "unwind/runtime_step.h"

struct unwound_frame {
	/* An address in the target. For a caller it lies inside the call instruction, so it can be symbolized as is. */
	uint64_t address;
	/* The stack pointer in this frame. The frame's data lies between this and the stack pointer of its caller. */
	uint64_t sp;
	/* The frame pointer, or 0 if it is not known. */
	uint64_t fp;
	/* See struct runtime_step. */
	uint64_t note;
	/* Never NULL. */
	const struct code_region *region;
};

struct unwound_stack {
	/* Innermost first. Valid until the unwinder's next run. */
	const struct unwound_frame *frames;
	size_t count;
	/* Unwinding reached the thread's entry point. Otherwise the stack is truncated. */
	bool complete;
	/* The stack pointer at which unwinding ended. */
	uint64_t last_sp;
	/* The address of the last word that the unwinder asked for: a return address, or a word that was not copied. */
	uint64_t last_read_address;
	/* The enum rule_kind and the set of enum rule_flag (unwind/rule.h) of the outermost frame. */
	unsigned last_rule_kind;
	unsigned last_rule_flags;
};

/* Holds a cache of unwind rules, and so belongs to one thread. */
struct unwinder;

/* A stack that has more than `frame_limit` frames is truncated, and loses its outermost ones. */
struct unwinder *unwinder_create(size_t frame_limit);
void unwinder_free(struct unwinder *unwinder);

/*
 * Tells the time of the next snapshot. The unwinder limits the work that it spends on analysing instructions, and
 * allows itself more of it as time passes.
 */
void unwinder_advance_time(struct unwinder *unwinder, uint64_t time_ns);

/* From now on, `step` is offered each frame before the unwinder applies its own rules. It may be NULL. */
void unwinder_set_stepper(struct unwinder *unwinder, runtime_stepper step);

/*
 * Unwinds the snapshot, and passes `context` to `find_code`. The result has no frames if the snapshot's pc is in no
 * region.
 */
struct unwound_stack unwinder_run(struct unwinder *unwinder, const struct snapshot *snapshot, code_finder find_code,
                                  void *context);
