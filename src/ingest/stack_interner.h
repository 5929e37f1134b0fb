/*
 * Turns a list of frames into a stack in the current segment's catalog, and adds its event to the sink. Most frames
 * have been seen before, and a cache resolves those without the sink's lock. An interner belongs to one thread.
 */
#pragma once

#include "ingest/sink.h"
#include "ingest/stack_event.h"

/* A frame that is not symbolized yet. The members are the arguments of sink_location(). */
struct code_address {
	struct code_file *file;
	uint64_t address;
	uint32_t generation;
};

struct stack_interner;

struct stack_interner *stack_interner_create(struct sink *sink);
void stack_interner_free(struct stack_interner *interner);

/* `frames` are innermost first. A stack that is not complete gets "[truncated]" as its root. */
void stack_interner_add(struct stack_interner *interner, const struct stack_event *event,
                        ARRAY(const struct code_address) frames, bool is_complete);
