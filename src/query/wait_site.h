/*
 * What a wait's stack says about the wait. To the kernel, a mutex and a condition variable are both futexes, and only
 * the library functions at the end of the stack tell them apart.
 */
#pragma once

#include "model/catalog.h"

enum wait_site_type {
	SITE_OTHER,
	/* A mutex, a read-write lock, a file lock, a JVM monitor or CPython's GIL: something that a thread holds. */
	SITE_LOCK,
	/* A condition variable, a semaphore, a barrier or a join. An idle worker waits in one of these. */
	SITE_CONDITION,
	/* A wait for any of several descriptors. An idle event loop waits there. */
	SITE_POLL,
};

struct wait_site {
	/* The stack without its kernel frames. */
	stack_id user_stack;
	enum wait_site_type type;
	/* The wait is in pthread_cond_wait() or a relative, even if a runtime has built a lock from that. */
	bool is_in_condition_variable;
	/*
	 * A hash of the innermost few functions outside the system libraries. It is the same for threads that reach one
	 * kind of wait from different callers, and 0 if the stack has no such function.
	 */
	uint64_t innermost_calls;
};

/* Examines the stacks of one catalog, which must outlive it, and remembers the results. */
struct wait_sites;

struct wait_sites *wait_sites_create(const struct catalog *catalog);
void wait_sites_free(struct wait_sites *sites);
DEFINE_CLEANUP(struct wait_sites *, wait_sites_free)

struct wait_site wait_site_of(struct wait_sites *sites, stack_id stack);
