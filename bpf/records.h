/*
 * The data that the BPF programs share with the recorder: the layouts of the records that they send through the ring
 * buffers, and their global settings and state. This header is compiled both for BPF and for user space.
 */
#pragma once

#ifdef __bpf__
#include "bpf/kernel.h"
#else
#include <linux/types.h>
#endif

#include "src/model/thread_identity.h"

/* A record's type has two bytes. The high byte is the enum source_number of the event source that handles it. */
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
	SOURCE_REQUESTS,
	SOURCE_GOROUTINES,
	SOURCE_PYTHON,
	SOURCE_END
};

enum record_type {
	RECORD_THREAD_EXIT = RECORD_TYPE(SOURCE_THREADS, 0),
	/* Like RECORD_THREAD_EXIT, for an exec or for the exit of a process's last thread. */
	RECORD_PROCESS_END = RECORD_TYPE(SOURCE_THREADS, 1),
	RECORD_SAMPLE = RECORD_TYPE(SOURCE_SAMPLER, 0),
	/* A wait (an interval off the CPU) that has ended, or the part so far of a wait that is being split. */
	RECORD_WAIT = RECORD_TYPE(SOURCE_WAITS, 0),
	/* A target thread has woken a thread from a long wait. The stack is the waker's. */
	RECORD_WAKE = RECORD_TYPE(SOURCE_WAITS, 1),
	/* A long wait that is still in progress. A RECORD_WAIT follows when it ends. */
	RECORD_OPEN_WAIT = RECORD_TYPE(SOURCE_WAITS, 2),
	/* These three describe the wait whose record follows, with the same header. See wait_records.h. */
	RECORD_WAIT_OBJECT = RECORD_TYPE(SOURCE_WAITS, 3),
	RECORD_CPU_RUNS = RECORD_TYPE(SOURCE_WAITS, 4),
	RECORD_THROTTLE = RECORD_TYPE(SOURCE_WAITS, 5),
	RECORD_THREAD_START = RECORD_TYPE(SOURCE_WAITS, 6),
	/* The Python frames of a stack record that follows. See python_records.h. */
	RECORD_PYTHON_FRAMES = RECORD_TYPE(SOURCE_PYTHON, 0),
};

/* The kinds of lost events that BPF programs count. The values equal those of enum loss_kind in model/session.h. */
enum bpf_loss {
	BPF_LOSS_SAMPLES = 0,
	BPF_LOSS_SPAN_EVENTS = 1,
	BPF_LOSS_WAITS = 2,
	BPF_LOSS_ALLOCATIONS = 3,
	BPF_LOSS_PROCESSES = 6,
	BPF_LOSS_END
};

/* The causes of loss that BPF programs report. The values equal those of enum loss_cause in model/session.h. */
enum bpf_loss_cause {
	BPF_CAUSE_FULL_RING = 0,
	BPF_CAUSE_KERNEL_BUSY = 2,
	BPF_CAUSE_KERNEL_MEMORY = 3,
	BPF_CAUSE_LIMIT = 4,
	BPF_CAUSE_TARGET_BUFFER = 5,
	/* The kind of the loss, or a notice, already gives the cause. */
	BPF_CAUSE_STATED = 6,
	BPF_CAUSE_END
};

/* The capacity of the `targets` map, and so the maximum number of processes that can be followed at once. */
#define TARGET_LIMIT 32768
#define TARGET_FILTER_SIZE 4096

/* The maximum number of threads with per-thread state, separately for each of --alloc, --span-func and --span-usdt. */
#define PROBED_THREAD_LIMIT 131072

/* Which processes are targets: those in the `targets` map, those in one cgroup and its descendants, or all. */
enum target_scope {
	SCOPE_PROCESSES,
	SCOPE_CGROUP,
	SCOPE_MACHINE,
};

/* The value of an entry in the `targets` map. */
enum target_state {
	TARGET_FOLLOWED = 1,
	/*
	 * The child that the recorder forked to launch a command. It runs spperf's own code, unrecorded, until its
	 * exec.
	 */
	TARGET_AWAITS_EXEC = 2,
};

/* Read-only settings. They are fixed before loading, so the verifier removes the code that they disable. */
struct collector_settings {
	/* An enum target_scope. */
	__u32 scope;
	__u32 recorder_pid;
	__u32 ring_count;
	/* The recorder is woken when a ring holds at least this many unread bytes. */
	__u32 wakeup_bytes;
	__u8 follows_children;
	__u8 uses_frame_pointers;
	__u8 records_requests;
	/* Always 0. It guards code that must be present in a program but must never run: see stay_on_task_stack(). */
	__u8 never_set;
};

/* Global variables that change after the programs are loaded. */
struct collector_state {
	/* When the recording started. It is 0 before the start, and again after the end. */
	__u64 start_ns;
	/*
	 * The kernel address and the nesting level of the recorder's pid namespace. All process and thread ids in
	 * records and maps are ids in that namespace.
	 */
	__u64 pid_namespace;
	__u32 pid_namespace_level;
	/* With SCOPE_CGROUP: the recorded cgroup's depth below the root cgroup, and its id. */
	__u32 cgroup_level;
	__u64 cgroup_id;
	__u64 losses[BPF_LOSS_END][BPF_CAUSE_END];
	/*
	 * Indexed by a process id modulo the size. A byte is set before such an id is added to the `targets` map, and
	 * is never cleared. It saves the look-up in that map for most other processes, at each of their context
	 * switches.
	 */
	__u8 may_be_target[TARGET_FILTER_SIZE];
};

/* Every record starts with this header. `type` is an enum record_type, or a type that an event source defines. */
struct record_header {
	__u64 time_ns;
	struct thread_identity thread;
	__u32 type;
	__u32 cpu;
};

struct process_end_record {
	struct record_header header;
	/* The CPU time of all the threads that the process ever had. It is 0 after an exec, and if it is unknown. */
	__u64 cpu_ns;
	/* How often those threads have blocked and been woken. */
	__u64 wakeup_count;
};

/*
 * A flag in the attach cookie of take_sample(): the perf event is a counter, whose value goes into each sample. The
 * cookie's low byte is the index of the sampled event, and sampler.h defines further flags.
 */
#define SAMPLER_READS_COUNTER 0x100

struct sample_details {
	/* How many events, or nanoseconds of a clock, the sample stands for. */
	__u64 period;
	/*
	 * With SAMPLER_READS_COUNTER: the counter's value, and the times for which it has been enabled and actually
	 * counting. The two times differ if the kernel multiplexes the counter.
	 */
	__u64 count;
	__u64 enabled_ns;
	__u64 running_ns;
	/* For a clock: the whole periods by which its timer was late. The kernel takes no samples for them. */
	__u64 skipped_ns;
	/* How many context switches the thread has made so far. */
	__u32 switches;
	/* The index of the sampled perf event, among those of the recording. */
	__u8 source;
	__u8 in_kernel;
};

/* A flag in the number of a system call: the number is from the table of i386 or of 32-bit Arm. */
#define SYSTEM_CALL_32_BIT (1 << 29)

/* The system calls that both the BPF programs and the recorder must recognize. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define SYSTEM_CALL_FUTEX 202
#define SYSTEM_CALL_RESTART 219
#else
#define SYSTEM_CALL_FUTEX 98
#define SYSTEM_CALL_RESTART 128
#endif
#define SYSTEM_CALL_FUTEX_WAKE 454
#define SYSTEM_CALL_FUTEX_REQUEUE 456
#define SYSTEM_CALL_32_BIT_RESTART (SYSTEM_CALL_32_BIT | 0)

/* The kind of call that restart_syscall() resumes. */
enum restarted_call {
	RESTARTED_SLEEP,
	RESTARTED_FUTEX,
	RESTARTED_POLL,
};

/* The system call that a thread is executing, with its first four arguments. */
struct system_call {
	/* Negative if the thread entered the kernel in another way, such as by an interrupt or a page fault. */
	__s32 number;
	/* For restart_syscall(): an enum restarted_call. The arguments are then those of the original call. */
	__u32 restarted;
	__u64 arguments[4];
};

/* What made a blocked thread runnable. */
enum wake_origin {
	/* The thread has not been woken: it was preempted, or is still blocked. */
	WAKE_NONE,
	/* A user thread made the wake-up, in a system call, in a page fault or while it exited. */
	WAKE_BY_THREAD,
	WAKE_BY_TIMER,
	/* Any other interrupt, or a kernel thread. */
	WAKE_BY_KERNEL,
};

struct wait_details {
	__u64 duration_ns;
	/* The time from the wake-up to the end of the wait, which the thread spent waiting for a CPU. */
	__u64 runnable_ns;
	/* The off-CPU time that this record stands for. It differs from the duration if the wait was sampled. */
	__u64 weight_ns;
	struct system_call call;
	/* The `waker` fields are valid only with WAKE_BY_THREAD. */
	struct thread_identity waker;
	/* The number of the system call that the waker was in, or a negative value. */
	__s32 waker_call;
	/* An enum wake_origin. */
	__u8 origin;
	__u8 waker_is_target;
	__u8 was_preempted;
	/* The thread was stopped by a signal or a debugger, or frozen, whatever system call it had been in before. */
	__u8 was_stopped;
	/* The thread has a signal or a stop to handle, which is then taken to be what ended the wait. */
	__u8 was_interrupted;
	__u8 waits_for_disk;
	/* The record covers only a part of the wait: the rest is in another record, or outside the recording. */
	__u8 is_split;
};

/* A record that is followed in the ring by a stack snapshot, whose layout is in bpf/snapshot_format.h. */
struct stack_record {
	struct record_header header;
	union {
		struct sample_details sample;
		struct wait_details wait;
		/* In RECORD_WAKE: the thread that was woken. */
		struct thread_identity woken;
		/* Room for the details of the record types that other headers define. */
		__u64 words[11];
	};
};
