/* From a record with a snapshot to an event with a stack. A decoder belongs to one draining thread. */
#pragma once

#include "capture/source.h"
#include "process/code_file.h"
#include "unwind/unwinder.h"

struct stack_decoder *stack_decoder_create(const struct capture_parts *parts);
void stack_decoder_free(struct stack_decoder *decoder);

/* What is known of a thread's stack at one moment. */
struct raw_stack {
	/* Leaf first. */
	const uint64_t *kernel_frames;
	size_t kernel_frame_count;
	/* NULL if the thread has no user stack. */
	const struct snapshot *user;
	/* As in struct snapshot_header. */
	uint64_t guessed_top;
	/* The thread stands just after a call, and it is the call that is meant. */
	bool is_after_call;
	bool is_32_bit;
};

/* The stack that follows a record of send_stack(). It lasts until the decoder's next use. */
struct raw_stack stack_decoder_parse(struct stack_decoder *decoder, const struct stack_record *record,
                                     size_t size_bytes);

/*
 * Unwinds the stack, gives the event its time, thread and stack, and adds it to the sink. `peer` may be NULL.
 * If a file in it has yet to be read, a copy goes the same way later, on another thread. Call it with no lock held.
 */
void stack_decoder_add(struct stack_decoder *decoder, const struct record_header *header, const struct raw_stack *stack,
                       const struct thread_identity *peer, struct event event);

/* The arguments of stack_decoder_add(). */
struct stack_event {
	const struct record_header *header;
	const struct raw_stack *stack;
	const struct thread_identity *peer;
	struct event event;
};

/*
 * Adds the event and returns NULL, or returns a new reference to a file that it has to wait for. The last try never
 * waits: it truncates the stack at such a file, and says so.
 */
struct code_file *stack_decoder_try(struct stack_decoder *decoder, const struct stack_event *event, bool is_last_try);
