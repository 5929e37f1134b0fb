/* A copy of an event and its raw stack, for processing after the producer's buffer has been reused. */
#pragma once

#include <sys/queue.h>

#include "ingest/stack_event.h"
#include "process/code_file.h"

/* The data that the pointers refer to follows this struct in the same allocation. Free it with free(). */
struct event_copy {
	TAILQ_ENTRY(event_copy) link;
	struct stack_event event;
	struct thread_identity peer;
	struct snapshot snapshot;
	/* When the copy was made, and the size of its allocation. */
	uint64_t added_ns;
	size_t size_bytes;
	/* For the owner: the file that the stack waits for. */
	struct code_file *awaited;
};

TAILQ_HEAD(event_copies, event_copy);

/* The event must have a user stack. */
struct event_copy *event_copy_create(const struct stack_event *event);

/* What `size_bytes` would be. */
size_t event_copy_size_bytes(const struct stack_event *event);

/* The earliest time of the events in the list, or UINT64_MAX. */
uint64_t event_copies_earliest_ns(const struct event_copies *copies);
