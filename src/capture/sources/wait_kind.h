/*
 * Classifies a wait (an interval off the CPU) as a lock wait, a sleep, I/O, preemption or something else, and decides
 * whether another thread ended it. The evidence is the system calls that the waiting thread and its waker were in.
 */
#pragma once

#include "bpf/records.h"
#include "model/event.h"

struct wait_cause {
	enum wait_kind kind;
	/* The address of the futex that the thread waited on, or 0 for any other wait. */
	uint64_t lock_address;
	/*
	 * The `waker` of struct wait_details is taken to have caused the wake-up. If this is false, there was no
	 * wake-up, or that task was probably just interrupted by the timer or the device that caused it.
	 */
	bool has_waker;
};

struct wait_cause wait_cause_of(const struct wait_details *wait);
