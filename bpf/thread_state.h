/*
 * What a uprobe program keeps for each thread. The kernel's task storage does not serve: Linux 6.1 and 6.12 refuse a
 * thread while another on the same CPU is preempted inside it. A look-up in a hash map takes no lock and cannot fail.
 */
#pragma once

#include "bpf/common.h"

/* The kernel allocates at most a page for an entry, its own header included. */
#define THREAD_STATE_LIMIT_BYTES 3900

/* Defined in targets.bpf.c. */
extern __u8 empty_thread_state[THREAD_STATE_LIMIT_BYTES];

/*
 * Defines a map from the address of a task to `value_type`, whose first member is `__u64 birth`, and the function that
 * follow_exit() calls for it. Only a thread itself touches its entry. src/capture/sources/threads.c gives the map its
 * size.
 */
#define THREAD_STATE_MAP(name, value_type)                                                                             \
	_Static_assert(sizeof(value_type) <= THREAD_STATE_LIMIT_BYTES, "the kernel would not allocate it");            \
	_Static_assert(__builtin_offsetof(value_type, start_time) == 0, "find_thread_state() reads it there");         \
	struct {                                                                                                       \
		__uint(type, BPF_MAP_TYPE_HASH);                                                                       \
		__uint(map_flags, BPF_F_NO_PREALLOC);                                                                  \
		__uint(max_entries, 1);                                                                                \
		__type(key, __u64);                                                                                    \
		__type(value, value_type);                                                                             \
	} name SEC(".maps");                                                                                           \
	__noinline int leave_##name(void)                                                                              \
	{                                                                                                              \
		__u64 key = bpf_get_current_task();                                                                    \
		return bpf_map_lookup_elem(&(name), &key) && bpf_map_delete_elem(&(name), &key);                       \
	}

/* NULL if it has none. An entry from before an exec, or from an earlier task at this address, counts as none. */
static __always_inline void *find_thread_state(void *map, struct task_struct *task)
{
	__u64 key = (__u64)task;
	__u64 *start_time = bpf_map_lookup_elem(map, &key);
	return start_time && *start_time == start_time_of(task) ? start_time : 0;
}

/* Starts with zeros if need be. If that fails, it counts `count` losses of `kind` and returns NULL. */
static __always_inline void *obtain_thread_state(void *map, struct task_struct *task, enum bpf_loss kind, __u64 count)
{
	__u64 *start_time = find_thread_state(map, task);
	if (start_time)
		return start_time;
	__u64 key = (__u64)task;
	int error = store_entry(map, &key, empty_thread_state);
	start_time = error ? 0 : bpf_map_lookup_elem(map, &key);
	if (start_time)
		*start_time = start_time_of(task);
	else
		count_failure(kind, error, count);
	return start_time;
}
