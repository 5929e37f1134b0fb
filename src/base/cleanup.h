/* Attributes that release a variable when it leaves its scope. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO_FREE __attribute__((cleanup(cleanup_memory)))
#define AUTO_CLOSE __attribute__((cleanup(cleanup_fd)))

/* After `DEFINE_CLEANUP(struct thing *, thing_free)`, write `AUTO(thing_free) struct thing *thing = ...`. */
#define AUTO(release) __attribute__((cleanup(cleanup_##release)))
#define DEFINE_CLEANUP(type, release)                                                                                  \
	static inline void cleanup_##release(__typeof__(type) *variable)                                               \
	{                                                                                                              \
		if (*variable)                                                                                         \
			release(*variable);                                                                            \
	}

/* Holds a mutex to the end of the block. */
#define LOCK_SCOPE(mutex) AUTO(pthread_mutex_unlock) __attribute__((unused)) pthread_mutex_t *held = lock_mutex(mutex)

/* Gives the pointer in `variable` and sets the variable to NULL, so that its cleanup does not free the pointer. */
#define TAKE(variable)                                                                                                 \
	({                                                                                                             \
		__typeof__(variable) taken = (variable);                                                               \
		(variable) = NULL;                                                                                     \
		taken;                                                                                                 \
	})

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)

static inline pthread_mutex_t *lock_mutex(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void cleanup_memory(void *variable)
{
	free(*(void **)variable);
}

/* Closes `*fd` if it is open, and sets it to -1. errno is preserved. */
static inline void cleanup_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

/* Returns `*fd` and sets it to -1, so that AUTO_CLOSE does not close the descriptor. */
static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
