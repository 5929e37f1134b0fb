/* The unwinder: turns a snapshot of a thread's registers and stack into the addresses of its frames. */
#pragma once

#include "unwind/snapshot.h"

/* See unwind/table.h. */
struct unwind_table;

/* A range of executable memory in the target. */
struct code_region {
	uint64_t start;
	uint64_t end;
	/* Subtract this from an address in the region to get the address in the ELF file. */
	uint64_t bias;
	/* NULL if no readable ELF file is behind the region, as for JIT code. The frame pointer is followed there. */
	struct unwind_table *table;
};

/*
 * Returns the region that holds `address`, or NULL. The region must stay valid for as long as the unwound frames are
 * used. One unwinder_run() calls this at most `CODE_LOOKUPS_PER_FRAME * frame_limit + 1` times.
 */
typedef const struct code_region *(*code_finder)(void *context, uint64_t address);
#define CODE_LOOKUPS_PER_FRAME 2

struct unwound_frame {
	/* An address in the target. For a caller it lies inside the call instruction, so it can be symbolized as is. */
	uint64_t address;
	/* The stack pointer in this frame. The frame's data lies between this and the stack pointer of its caller. */
	uint64_t sp;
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
 * Unwinds the snapshot, and passes `context` to `find_code`. The result has no frames if the snapshot's pc is in no
 * region.
 */
struct unwound_stack unwinder_run(struct unwinder *unwinder, const struct snapshot *snapshot, code_finder find_code,
                                  void *context);
