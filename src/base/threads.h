/* Starting threads. */
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "base/error.h"

/* The thread takes no signals but its own faults. */
struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context);

/* The same for a thread that is never joined, and needs little stack. */
struct error *thread_start_detached(const char *name, void *(*run)(void *context), void *context);

/*
 * Calls `run` for each index below `count`, all at once, and returns when they have. It is for system calls that
 * sleep through an RCU grace period each: side by side, they share one.
 */
void parallel_for(size_t count, void (*run)(void *context, size_t index), void *context);
