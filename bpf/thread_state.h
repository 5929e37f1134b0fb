/*
 * Per-thread state for uprobe programs, kept in hash maps. The kernel's task storage is not suitable: Linux 6.1 and
 * 6.12 refuse access to it while another thread on the same CPU is preempted in the middle of using it. A look-up in a
 * hash map takes no lock and cannot fail.
 */
#pragma once

#include "bpf/common.h"

/* The kernel allocates at most one page for a map entry, and that includes the entry's header. */
#define THREAD_STATE_LIMIT_BYTES 3900

/* All zeros: the initial value of every entry. It is defined in targets.bpf.c. */
extern __u8 empty_thread_state[THREAD_STATE_LIMIT_BYTES];

/*
 * Defines a map from the address of a task to `value_type`, whose first member must be `__u64 start_time`. It also
 * defines leave_NAME(), which follow_exit() must call to delete the entry of a thread that exits. Only the thread
 * itself touches its entry. src/capture/sources/threads.c sets the size of the map.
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

/*
 * Returns the task's state, or NULL. An entry from before an exec, or from an earlier task at this address, is ignored.
 */
static __always_inline void *find_thread_state(void *map, struct task_struct *task)
{
	__u64 key = (__u64)task;
	__u64 *start_time = bpf_map_lookup_elem(map, &key);
	return start_time && *start_time == start_time_of(task) ? start_time : 0;
}

/*
 * Returns the task's state, which is created as all zeros if need be. If that fails, it counts `count` losses of `kind`
 * and returns NULL.
 */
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
