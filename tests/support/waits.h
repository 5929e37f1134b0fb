/* Additions to tests/support/scene.h for tests of the critical path: waits with all that the recorder says of them. */
#pragma once

#include "tests/support/scene.h"

struct scene_wait {
	thread_id thread;
	const char *stack;
	enum wait_kind kind;
	/* The thread is blocked between these times, in milliseconds, and then runnable for `runnable_ms`. */
	double from_ms;
	double to_ms;
	double runnable_ms;
	/* The thread that ends the wait, and its real pid if it is outside the targets. */
	thread_id waker;
	uint32_t outside_pid;
	uint64_t address;
	const char *object;
	/* The wait gets EVENT_FLAG_EXACT_PEER as well, if it has a waker and `is_old` is not set. */
	uint8_t flags;
	bool is_old;
	/* For a sample of the short waits: the time that it stands for. */
	double weight_ms;
};

/* The row for the threads of that name outside the targets. */
thread_id scene_outside_thread(struct builder *builder, const char *name);

void scene_wait(struct builder *builder, struct scene_wait wait);
