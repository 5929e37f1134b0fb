/* What the BPF programs and the recorder share: the records in the rings, and the settings. */
#pragma once

#ifdef __bpf__
#include "bpf/kernel.h"
#else
#include <linux/types.h>
#endif

#include "src/model/thread_identity.h"

/* A type's high byte names the source that handles it. */
#define RECORD_TYPE(source, number) ((source) << 8 | (number))
#define RECORD_SOURCE(type) ((type) >> 8)

enum source_number {
	SOURCE_THREADS,
	SOURCE_CGROUP,
	SOURCE_SAMPLER,
	SOURCE_WAITS,
	SOURCE_MARKERS,
	SOURCE_ALLOCATIONS,
	SOURCE_FUNCTION_SPANS,
	SOURCE_PROBE_SPANS,
	SOURCE_END
};

enum record_type {
	RECORD_THREAD_EXIT = RECORD_TYPE(SOURCE_THREADS, 0),
	RECORD_SAMPLE = RECORD_TYPE(SOURCE_SAMPLER, 0),
	RECORD_WAIT = RECORD_TYPE(SOURCE_WAITS, 0),
	RECORD_WAKE = RECORD_TYPE(SOURCE_WAITS, 1),
	RECORD_OPEN_WAIT = RECORD_TYPE(SOURCE_WAITS, 2),
};

/* The numbers of enum loss_kind that BPF counts. */
enum bpf_loss {
	BPF_LOSS_SAMPLES = 0,
	BPF_LOSS_SPAN_EVENTS = 1,
	BPF_LOSS_WAITS = 2,
	BPF_LOSS_ALLOCATIONS = 3,
	BPF_LOSS_PROCESSES = 6,
	BPF_LOSS_END
};

/* The numbers of enum loss_cause that BPF gives. */
enum bpf_loss_cause {
	BPF_CAUSE_FULL_RING = 0,
	BPF_CAUSE_KERNEL_BUSY = 2,
	BPF_CAUSE_KERNEL_MEMORY = 3,
	BPF_CAUSE_LIMIT = 4,
	BPF_CAUSE_TARGET_BUFFER = 5,
	BPF_CAUSE_STATED = 6,
	BPF_CAUSE_END
};

/* The most processes that are followed at once. */
#define TARGET_LIMIT 32768

/* The most threads that each of --alloc, --span-func and --span-usdt keeps a state for at once. */
#define PROBED_THREAD_LIMIT 131072

enum target_scope {
	SCOPE_PROCESSES,
	SCOPE_CGROUP,
	SCOPE_MACHINE,
};

/* A value of the map of targets. */
enum target_state {
	TARGET_FOLLOWED = 1,
	/* A launched command that still runs our own code. */
	TARGET_AWAITS_EXEC = 2,
};

/* Fixed before the programs are loaded, so the verifier removes what they rule out. */
struct collector_settings {
	__u32 scope;
	__u32 recorder_pid;
	__u32 ring_count;
	/* A ring that holds this much wakes the recorder. */
	__u32 wakeup_bytes;
	__u8 follows_children;
	__u8 uses_frame_pointers;
	/* Guards code that must be in a program and must not run. */
	__u8 never_set;
};

struct collector_state {
	/* When recording began, or 0 before that and after its end. */
	__u64 start_ns;
	/* The recorder's pid namespace, in whose terms all ids are. */
	__u64 pid_namespace;
	__u32 pid_namespace_level;
	/* Of SCOPE_CGROUP: how far below the root it lies, and its id. */
	__u32 cgroup_level;
	__u64 cgroup_id;
	/* Changes if the recorder has to lower the rate. */
	__u32 clock_period_ns;
	__u64 losses[BPF_LOSS_END][BPF_CAUSE_END];
};

/* The start of every record. */
struct record_header {
	__u64 time_ns;
	struct thread_identity thread;
	__u32 type;
	__u32 cpu;
};

/* Set in a sampler's cookie, beside the index of its source. */
#define SAMPLER_READS_COUNTER 0x100

struct sample_details {
	__u64 period;
	/* Of a hardware counter: its value, and how long it has been enabled and counting. */
	__u64 count;
	__u64 enabled_ns;
	__u64 running_ns;
	/* The thread's context switches so far. */
	__u32 switches;
	__u32 clock_period_ns;
	__u8 source;
	__u8 in_kernel;
};

/* A system call that a thread is in. */
struct system_call {
	/* Negative if it entered the kernel in another way. */
	__s64 number;
	__u64 arguments[2];
};

struct wait_details {
	__u64 duration_ns;
	__u64 runnable_ns;
	__u64 weight_ns;
	struct system_call call;
	/* The task that was running when this one was woken, which may only have been interrupted. */
	struct thread_identity waker;
	__s32 waker_call;
	__u8 was_woken;
	__u8 waker_is_target;
	__u8 was_preempted;
	__u8 waits_for_disk;
	__u8 is_split;
};

/* A record with a stack. A snapshot follows it: see bpf/snapshot_format.h. */
struct stack_record {
	struct record_header header;
	union {
		struct sample_details sample;
		struct wait_details wait;
		struct thread_identity woken;
		__u64 words[11];
	};
};
