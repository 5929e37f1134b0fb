/* The recent wake-ups on each futex. They show how a lock passed from thread to thread while others waited for it. */
#pragma once

#include "base/map.h"
#include "query/critical_path/path.h"

struct futex_wake {
	uint64_t time_ns;
	/* When the thread that was woken had begun to wait. */
	uint64_t since_ns;
	struct path_peer waker;
	stack_id waker_stack;
};

struct futex_key {
	uint64_t pid;
	uint64_t address;
};

struct futex_entry {
	struct futex_key key;
	ARRAY(struct futex_wake) value;
};

/* Starts as all zeros. */
struct futex_wakes {
	MAP(struct futex_entry) futexes;
	size_t count;
};

/* The key for a wait of that process at that site. The two futexes of a glibc condition variable have one key. */
struct futex_key futex_key_of(uint32_t pid, uint64_t address, struct wait_site site);

void futex_wakes_add(struct futex_wakes *wakes, struct futex_key key, struct futex_wake wake);
void futex_wakes_drop_before(struct futex_wakes *wakes, uint64_t time_ns);
void futex_wakes_deinit(struct futex_wakes *wakes);

/*
 * Returns the wake-ups on a futex in time order, and stores the index of the first one at or after `time_ns`. The array
 * is valid until the next change.
 */
ARRAY(const struct futex_wake) futex_wakes_find(const struct futex_wakes *wakes, struct futex_key key, uint64_t time_ns,
                                                size_t *index);
