/*
 * Lists of recent wake-ups. Those on one futex show how a lock passed from thread to thread while others waited for it,
 * and those made by one thread show to whom it handed work.
 */
#pragma once

#include "base/map.h"
#include "query/critical_path/path.h"

struct logged_wake {
	uint64_t time_ns;
	/* When the thread that was woken had begun to wait. */
	uint64_t since_ns;
	struct path_peer waker;
	stack_id waker_stack;
	thread_id woken;
};

struct wake_key {
	/* UINT64_MAX in the key of a waker. */
	uint64_t pid;
	/* A futex's address, or a waker's thread id. */
	uint64_t id;
};

struct wake_list {
	struct wake_key key;
	ARRAY(struct logged_wake) value;
};

/* Starts as all zeros. */
struct wake_log {
	MAP(struct wake_list) lists;
	size_t count;
};

/* The key for a wait of that process at that site. The two futexes of a glibc condition variable have one key. */
struct wake_key futex_key_of(uint32_t pid, uint64_t address, struct wait_site site);

static inline struct wake_key waker_key_of(thread_id waker)
{
	return (struct wake_key){ UINT64_MAX, waker };
}

void wake_log_add(struct wake_log *log, struct wake_key key, struct logged_wake wake);
void wake_log_drop_before(struct wake_log *log, uint64_t time_ns);
void wake_log_deinit(struct wake_log *log);

/*
 * Returns the wake-ups of a key in time order, and stores the index of the first one at or after `time_ns`. The array
 * is valid until the next change.
 */
ARRAY(const struct logged_wake) wake_log_find(const struct wake_log *log, struct wake_key key, uint64_t time_ns,
                                              size_t *index);
