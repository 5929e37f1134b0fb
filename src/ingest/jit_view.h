/*
 * The JIT code as the unwinding of one stack sees it. The view decides which copies are recent enough for the stack,
 * and holds on to them until the stack is done. It belongs to one thread.
 */
#pragma once

#include "ingest/jit_reader.h"
#include "ingest/stack_event.h"

struct held_block {
	struct jit_request request;
	struct jit_block *block;
};

/* Set `reader` and `event`, and leave the other members zero. */
struct jit_view {
	struct jit_reader *reader;
	const struct stack_event *event;
	/* In the order of their first use. */
	ARRAY(struct held_block) held;
	/* The file of a block that was needed and is still being read, or NULL. */
	struct code_file *awaited;
};

/* Does the work of a jit_copier (unwind/code_region.h). `file` stands for the process's JIT code. */
struct jit_copy jit_view_copy(struct jit_view *view, struct code_file *file, const struct code_region *region,
                              uint64_t address);

/*
 * Call this when the stack came out truncated. If the last copies that it used were made before its sample, the code
 * may have changed in between. Then this asks for new copies and returns their file, and otherwise NULL.
 */
struct code_file *jit_view_renew(struct jit_view *view);

/* Releases the blocks, and readies the view for another stack. */
void jit_view_clear(struct jit_view *view);
void jit_view_deinit(struct jit_view *view);
