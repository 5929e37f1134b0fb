/* Who each thread is, followed through perf_event's records where no BPF program can ask the kernel. */
#pragma once

#include "base/map.h"
#include "bpf/records.h"
#include "capture/perf/samples.h"

struct named_thread {
	uint32_t key;
	struct thread_identity identity;
	/* For the owner: 0 in a new thread. */
	uint32_t event_owner;
	/* When its exit was reported, or 0. A CPU's events still sample it for a while after that. */
	uint64_t exited_ns;
};

/* Starts as all zeros. */
struct thread_names {
	MAP(struct named_thread) by_tid;
};

/* The result lasts until the next call. A thread that was not heard of is looked up in /proc. */
struct named_thread *thread_names_find(struct thread_names *names, uint32_t pid, uint32_t tid);

/* Takes the records in the order of their times, and minds those of fork, exit and renaming. */
void thread_names_apply(struct thread_names *names, const struct perf_event_header *record);

/* Whether a thread of the process is known that has not exited. */
bool thread_names_has_live_thread(const struct thread_names *names, uint32_t pid);

/* Drops the threads that exited before this time. */
void thread_names_forget(struct thread_names *names, uint64_t time_ns);

void thread_names_deinit(struct thread_names *names);
