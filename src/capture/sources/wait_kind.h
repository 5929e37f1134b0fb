/* Why a thread waited, and who ended it, from the system calls that it and its waker were in. */
#pragma once

#include "bpf/records.h"
#include "model/event.h"

struct wait_cause {
	enum wait_kind kind;
	/* 0 unless it is a futex. */
	uint64_t lock_address;
	/* The task that was running at the wake-up did it, and was not merely interrupted by a timer or a device. */
	bool has_waker;
};

struct wait_cause wait_cause_of(const struct wait_details *wait);
