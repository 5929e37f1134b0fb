/* Starting named threads, and running blocking calls in parallel. */
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "base/error.h"

/* Starts a thread that must be joined. It has every signal blocked, except SIGBUS and SIGSEGV. */
struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context);

/* Like thread_start(), but the thread is detached, and has a stack of only 1 MiB. */
struct error *thread_start_detached(const char *name, void *(*run)(void *context), void *context);

/*
 * Calls `run` for each index below `count`, on up to 128 threads, and returns when all calls have returned. This is
 * meant for system calls that each wait for an RCU grace period: concurrent calls share one grace period.
 */
void parallel_for(size_t count, void (*run)(void *context, size_t index), void *context);
