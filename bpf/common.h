/* What every program needs: who is a target, who a thread is, and the way into the rings. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/records.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* Defined in targets.bpf.c. The maps are weak, so that the linker makes one of each. */
extern const volatile struct collector_settings settings;
extern struct collector_state state;

/* From a process id to its enum target_state. An entry can outlive its process: a fork always renews it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TARGET_LIMIT);
	__type(key, __u32);
	__type(value, __u32);
} targets __weak SEC(".maps");

struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct ring);
} rings __weak SEC(".maps");

/* Zero, but the verifier does not know that. */
extern __u64 unknown_zero;

/*
 * From Linux 6.13 the kernel may give a program one private stack for each CPU. A uprobe program can be preempted, so
 * two threads would then share its variables. A program that names a tail call gets no private stack, and nor do its
 * subprograms. The verifier notes the call first, and later removes it as dead code without checking its arguments.
 */
static __always_inline void stay_on_task_stack(void *context)
{
	if (settings.never_set)
		bpf_tail_call(context, 0, 0);
}

/* Begins the definition of a uprobe program, whose body sees `registers`. Every one must be declared this way. */
#define UPROBE_PROGRAM(section, name)                                                                                  \
	static __always_inline int name##_body(struct user_registers *registers);                                      \
	SEC(section) int name(struct user_registers *registers)                                                        \
	{                                                                                                              \
		stay_on_task_stack(registers);                                                                         \
		return name##_body(registers);                                                                         \
	}                                                                                                              \
	static __always_inline int name##_body(struct user_registers *registers)

static __always_inline void count_loss(enum bpf_loss kind, enum bpf_loss_cause cause, __u64 count)
{
	__sync_fetch_and_add(&state.losses[kind][cause], count);
}

/* The same for an error of a ring, or of an update of a map. */
static __always_inline void count_failure(enum bpf_loss kind, int error, __u64 count)
{
	if (error == -ENOSPC)
		count_loss(kind, BPF_CAUSE_FULL_RING, count);
	else if (error == -E2BIG)
		count_loss(kind, BPF_CAUSE_LIMIT, count);
	else if (error == -ENOMEM)
		count_loss(kind, BPF_CAUSE_KERNEL_MEMORY, count);
	else
		count_loss(kind, BPF_CAUSE_KERNEL_BUSY, count);
}

/*
 * Adds or replaces an entry, and returns 0 or a negative errno. A map that is not preallocated takes its entries from a
 * small cache on each CPU, which an interrupt refills, so a failure is worth another try.
 */
static __always_inline int store_entry(void *map, const void *key, const void *value)
{
	int error = -ENOMEM;
	for (int try = 0; try < 4 && error == -ENOMEM; try++)
		error = bpf_map_update_elem(map, key, value, BPF_ANY);
	return error;
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

/* The number that the recorder's namespace has for `pid`, or 0 if it cannot see it. */
static __always_inline __u32 visible_id(struct pid *pid)
{
	if (BPF_CORE_READ(pid, level) < state.pid_namespace_level)
		return 0;
	struct upid *upid = upid_at(pid, state.pid_namespace_level);
	return (__u64)BPF_CORE_READ(upid, ns) == state.pid_namespace ? BPF_CORE_READ(upid, nr) : 0;
}

static __always_inline __u32 process_id(struct task_struct *task)
{
	return state.pid_namespace_level ? visible_id(BPF_CORE_READ(task, group_leader, thread_pid)) : task->tgid;
}

static __always_inline bool is_in_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	__u32 level = state.cgroup_level;
	if ((__u32)BPF_CORE_READ(cgroup, level) < level)
		return false;
	struct cgroup **ancestors = (void *)cgroup + bpf_core_field_offset(struct cgroup, ancestors), *ancestor;
	return bpf_probe_read_kernel(&ancestor, sizeof(void *), ancestors + level) == 0 &&
	       BPF_CORE_READ(ancestor, kn, id) == state.cgroup_id;
}

/* Whether the task belongs to what is recorded, even if recording has not begun. */
static __always_inline bool is_target(struct task_struct *task)
{
	__u32 pid = process_id(task);
	if (!pid || pid == settings.recorder_pid)
		return false;
	if (settings.scope == SCOPE_MACHINE)
		return true;
	if (settings.scope == SCOPE_CGROUP)
		return is_in_cgroup(task);
	__u32 *target = bpf_map_lookup_elem(&targets, &pid);
	return target && *target == TARGET_FOLLOWED;
}

/* Whether what the task does now goes into the recording. */
static __always_inline bool is_recorded(struct task_struct *task)
{
	return state.start_ns && is_target(task);
}

static __always_inline __u64 start_time_of(struct task_struct *task)
{
	return task->start_time + task->self_exec_id;
}

static __always_inline void identify(struct thread_identity *identity, struct task_struct *task)
{
	identity->start_time = start_time_of(task);
	identity->pid = process_id(task);
	identity->tid = state.pid_namespace_level ? visible_id(BPF_CORE_READ(task, thread_pid)) : task->pid;
	bpf_core_read(identity->name, sizeof(identity->name), &task->comm);
	identity->name[sizeof(identity->name) - 1] = 0;
}

static __always_inline void fill_header(struct record_header *header, __u32 type, struct task_struct *task,
                                        __u64 time_ns)
{
	header->time_ns = time_ns;
	header->type = type;
	header->cpu = bpf_get_smp_processor_id();
	identify(&header->thread, task);
}

/* This CPU's ring, or NULL. CPUs share one only if they came online after the start. */
static __always_inline void *current_ring(void)
{
	__u32 index = bpf_get_smp_processor_id() % settings.ring_count;
	return bpf_map_lookup_elem(&rings, &index);
}

/* For submitting a record. A wake-up costs the target an interrupt, so the recorder polls unless a ring fills up. */
static __always_inline __u64 wakeup_flags(void *ring)
{
	return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= settings.wakeup_bytes ? BPF_RB_FORCE_WAKEUP
	                                                                           : BPF_RB_NO_WAKEUP;
}

/*
 * What a reservation of this size is about to fail with, if it fails. With room in the ring, only its lock can be the
 * cause: an NMI does not wait for it. It is asked first, because afterwards the recorder may have made room. Records
 * that others reserve in between are allowed for by half of the ring.
 */
static __always_inline int ring_error(void *ring, __u64 size_bytes)
{
	__u64 needed_bytes = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + size_bytes;
	return needed_bytes < bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 2 ? -EBUSY : -ENOSPC;
}

/* Copies a record into this CPU's ring. False if there was no room. It must not be called in an NMI. */
static __always_inline bool emit_record(void *record, __u64 size_bytes)
{
	void *ring = current_ring();
	return ring && bpf_ringbuf_output(ring, record, size_bytes, wakeup_flags(ring)) == 0;
}
