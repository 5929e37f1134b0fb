/*
 * The records that add to a wait what it waited on and why it got no CPU, and the tables that the recorder fills for
 * the programs in waits.bpf.c. This header is compiled both for BPF and for user space.
 */
#pragma once

#include "bpf/records.h"

/* The number of entries in the map `wait_slots`. */
#define WAIT_SLOT_BITS 12

/* The rows of `kernel_code`, each the start and the end of some of the kernel's code, or zeros if it has none such. */
enum kernel_code {
	/* The entry points of interrupts on x86-64. */
	CODE_INTERRUPT_ENTRIES,
	/* The entry point of an interrupt of kernel code on arm64, and on x86-64 with FRED. */
	CODE_KERNEL_INTERRUPT_ENTRY,
	CODE_PAGE_FAULT,
	/* Delivers the packets that were sent through the loopback device or a veth pair. */
	CODE_PROCESS_BACKLOG,
	/* Runs the softirqs that the calling thread has raised. */
	CODE_ENABLE_SOFTIRQS,
	/* The callbacks of the two timers that give a throttled cgroup more CPU time. */
	CODE_QUOTA_PERIOD_TIMER,
	CODE_QUOTA_SLACK_TIMER,
	CODE_END
};

/* How to find what a system call waits on. `call_objects` has one for each call, and then one for each 32-bit call. */
enum call_object {
	CALL_OBJECT_NONE,
	/* The first argument is a file descriptor. */
	CALL_OBJECT_DESCRIPTOR,
	CALL_OBJECT_POLL,
	CALL_OBJECT_EPOLL,
	CALL_OBJECT_OPEN,
};

#define CALL_NUMBER_LIMIT 512

/* A path's components are copied until they fill this many bytes. Each has at most NAME_LIMIT_BYTES, with its NUL. */
#define PATH_LIMIT_BYTES 256
#define NAME_LIMIT_BYTES 256

enum object_kind {
	/* `names` has the components of a path, innermost first, each ending in NUL. */
	OBJECT_PATH,
	/* Like OBJECT_PATH, but the outer components are missing. */
	OBJECT_PATH_END,
	/* `names` has the kernel's name for a file that is in no directory, such as "[eventfd]". */
	OBJECT_NAME,
	OBJECT_PIPE,
	/* For a UNIX socket, `names` has the `sun_path` of the socket or else of its peer, if either has one. */
	OBJECT_SOCKET,
};

struct socket_details {
	/* In network byte order. An IPv4 address takes the first four bytes. */
	__u8 local_address[16];
	__u8 peer_address[16];
	__u16 peer_port;
	/* In host byte order. */
	__u16 local_port;
	__u16 family;
	__u8 type;
	__u8 is_listening;
};

/* RECORD_WAIT_OBJECT, and RECORD_THROTTLE with the path of the cgroup. */
struct object_record {
	struct record_header header;
	/* An enum object_kind. */
	__u32 kind;
	/* How many bytes of `names` are used. */
	__u32 length;
	struct socket_details socket;
	char names[PATH_LIMIT_BYTES + NAME_LIMIT_BYTES];
};

/* A thread had a CPU for the `duration_ns` that end at `end_ns`. */
struct cpu_run {
	__u64 end_ns;
	__u64 duration_ns;
	struct thread_identity thread;
	__u64 is_target;
};

#define CPU_RUN_LIMIT 64

struct cpu_runs_record {
	struct record_header header;
	/* When the thread was in the run queue of the CPU that `runs` describes. */
	__u64 start_ns;
	__u64 end_ns;
	/* The latest runs on that CPU, in no particular order. Unused entries have the duration 0. */
	struct cpu_run runs[CPU_RUN_LIMIT];
};

struct thread_start_record {
	struct record_header header;
	struct thread_identity creator;
};
