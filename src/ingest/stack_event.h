/* An event whose stack has not been unwound yet. This is what a producer of stacks hands to ingest_add_stack(). */
#pragma once

#include "model/event.h"
#include "model/thread_identity.h"
#include "unwind/unwinder.h"

/* Kernel frames beyond this many are dropped. */
#define STACK_KERNEL_FRAME_LIMIT 127

/*
 * A producer may have to guess how much of a stack to copy. This callback gives it the result of unwinding, so that it
 * can improve its next guess.
 */
struct unwind_feedback {
	/* May be NULL. It can be called on another thread, seconds later, and `context` must still be valid then. */
	void (*learn)(void *context, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
	              const struct unwound_stack *unwound);
	void *context;
	/* The address at which the producer stopped copying. */
	uint64_t guessed_top;
};

/* What was captured of a thread's stack at one moment. */
struct raw_stack {
	/* Innermost first. All but the first are return addresses. */
	const uint64_t *kernel_frames;
	size_t kernel_frame_count;
	/* NULL if the thread has no user stack. */
	const struct snapshot *user;
	struct unwind_feedback feedback;
	/* The snapshot's pc is a return address, so the innermost frame is the call that comes just before it. */
	bool is_after_call;
	bool is_32_bit;
};

struct stack_event {
	/* The producer sets all but its `stack`, `thread` and `peer`, which come from the members below. */
	struct event event;
	struct thread_identity thread;
	/* The other thread that the event concerns, such as the waker of a wait. May be NULL. */
	const struct thread_identity *peer;
	struct raw_stack stack;
	/* The name that the thread has in its language runtime, or NULL. Producers leave it NULL. */
	const char *thread_name;
};
