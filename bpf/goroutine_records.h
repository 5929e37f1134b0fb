/* What the programs in goroutines.bpf.c share with the recorder. This header is compiled for BPF and for user space. */
#pragma once

#include "bpf/records.h"

/* The most goroutines that can be parked or runnable at once, in all targets together. */
#define WAITING_GOROUTINE_LIMIT (1 << 18)

/* Every wait of a goroutine that lasts this long is reported. The shorter ones are sampled, and have this weight. */
#define EXACT_GOROUTINE_WAIT_NS 1000000

enum goroutine_record_type {
	/* A struct stack_record with a struct goroutine_wait. The snapshot is of the goroutine's saved stack. */
	RECORD_GOROUTINE_WAIT = RECORD_TYPE(SOURCE_GOROUTINES, 0),
	/* The same, with only `goroutine` set. The snapshot is that of the thread which has woken the goroutine. */
	RECORD_GOROUTINE_WAKE = RECORD_TYPE(SOURCE_GOROUTINES, 1),
	/* A struct goroutine_start_record. */
	RECORD_GOROUTINE_START = RECORD_TYPE(SOURCE_GOROUTINES, 2),
	/* A struct world_record. */
	RECORD_WORLD_STOP = RECORD_TYPE(SOURCE_GOROUTINES, 3),
	RECORD_WORLD_START = RECORD_TYPE(SOURCE_GOROUTINES, 4),
};

/* A probe's cookie: which instruction of the Go runtime it is on. */
enum go_probe {
	/* A call of casgstatus(g, old, new), which changes the status of a goroutine. */
	GO_PROBE_STATUS = 1,
	/* The entry of preemptPark(g), which stops a goroutine so that the collector can scan its stack. */
	GO_PROBE_SUSPEND,
	/* The entry of semacquire1(address), in which a goroutine may park for a mutex or a wait group. */
	GO_PROBE_SEMAPHORE,
	/* Such a call where the running goroutine, if there is one, wakes or creates the other. */
	GO_PROBE_READY,
	/* The entry of stopTheWorld(), which the collector does not use. */
	GO_PROBE_OTHER_STOP,
	/* The entries of stopTheWorldWithSema() and startTheWorldWithSema(). */
	GO_PROBE_WORLD_STOP,
	GO_PROBE_WORLD_START,
};

struct goroutine_key {
	/* program_of() the process. */
	__u64 program;
	/* The address of the goroutine's `g`. */
	__u64 address;
};

/* An entry of the map `waiting_goroutines`. It is deleted when the goroutine runs again. */
struct waiting_goroutine {
	/* When the goroutine stopped running or was created, or 0 if it is only about to park. */
	__u64 since_ns;
	/* When it became runnable, or 0. */
	__u64 ready_ns;
	/* The id of the goroutine that made it runnable, or 0. */
	__u64 waker;
	/* The address of the last semaphore that it asked for. Only its stack shows whether it is waiting for that. */
	__u64 semaphore;
	/* The thread on which the entry was made. */
	struct thread_identity thread;
};

struct goroutine_wait {
	/* The goroutine's id. */
	__u64 goroutine;
	/* These three are as in struct wait_details. */
	__u64 duration_ns;
	__u64 runnable_ns;
	__u64 weight_ns;
	/* These two are as in struct waiting_goroutine. */
	__u64 waker;
	__u64 semaphore;
	/* On arm64, the goroutine's saved link register. */
	__u64 link_register;
	/* An earlier part of the wait has been reported, or lies before the recording. */
	__u64 is_split;
};

/* It is sent only for a goroutine that ends a long wait which is older than itself. The time is that of its creation.
 */
struct goroutine_start_record {
	struct record_header header;
	/* The ids of the goroutine and of its creator. A goroutine that a timer has started has no creator. */
	__u64 goroutine;
	__u64 creator;
};

struct world_record {
	struct record_header header;
	/* The id of the goroutine that stops or starts the world. */
	__u64 goroutine;
	/* The pause is not the collector's. */
	__u64 is_other;
	/* The time of an earlier record of the process for which the ring had no room, or 0. */
	__u64 lost_ns;
};
