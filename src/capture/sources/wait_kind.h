/*
 * Classifies a wait (an interval off the CPU) as a lock wait, a sleep, I/O, preemption or something else. The evidence
 * is the system calls that the waiting thread and its waker were in.
 */
#pragma once

#include "bpf/records.h"
#include "model/event.h"

struct wait_cause {
	enum wait_kind kind;
	/* The address of the futex that the thread waited on, or 0 for any other wait. */
	uint64_t lock_address;
};

struct wait_cause wait_cause_of(const struct wait_details *wait);
