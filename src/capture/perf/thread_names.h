/*
 * Tracks the name and the identity of each thread in a recording without BPF. A BPF program reads them from the kernel
 * at each sample. Here they are reconstructed from perf_event's FORK, COMM and EXIT records, and from /proc.
 */
#pragma once

#include "base/map.h"
#include "bpf/records.h"
#include "capture/perf/samples.h"

struct named_thread {
	/* The thread's id. */
	uint32_t key;
	struct thread_identity identity;
	/*
	 * The caller sets this to the `tid` of the struct opened_event whose samples it accepts for this thread, so
	 * that a thread with two sets of perf events is not counted twice. It is 0 for a new thread.
	 */
	uint32_t event_owner_tid;
	/*
	 * When the thread's exit was reported, or 0. Per-CPU events can still sample the thread for a while after that.
	 */
	uint64_t exited_ns;
};

/* A struct of all zeros is an empty table. */
struct thread_names {
	MAP(struct named_thread) by_tid;
};

/*
 * Returns the thread's entry, which is valid until the table next changes. An unknown thread is added, with its name
 * from /proc. If the thread no longer exists, it is named "?" and marked as exited.
 */
struct named_thread *thread_names_find(struct thread_names *names, uint32_t pid, uint32_t tid);

/* Applies a FORK, COMM or EXIT record, and ignores any other. Pass the records in time order. */
void thread_names_apply(struct thread_names *names, const struct perf_event_header *record);

/* Removes the threads that exited before `time_ns`. */
void thread_names_forget(struct thread_names *names, uint64_t time_ns);

void thread_names_deinit(struct thread_names *names);
