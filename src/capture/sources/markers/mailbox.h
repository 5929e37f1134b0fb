/*
 * The recorder's answers to version 2 of the span protocol, which are all that it ever writes to a target's memory.
 * Each goes into a mailbox: a word that the target has set aside for it, and has sealed with its own address.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/markers.h"
#include "process/processes.h"

/* The numbers are those of the protocol. */
enum marker_clock {
	MARKER_NO_CLOCK = 1,
	MARKER_MONOTONIC_CLOCK = 2,
	MARKER_TSC_CLOCK = 3,
};

/* How this recorder answers. */
struct marker_recorder {
	uint32_t id;
	bool trusts_tsc;
};

/* The fastest clock that the thread may read, by the flags of its batch with a question. */
enum marker_clock marker_clock_for(struct marker_recorder recorder, uint32_t batch_flags);

/* A thread that has ended, and an address that is no mailbox, are no error: there is nobody to answer. */
struct error *mailbox_answer(struct marker_recorder recorder, uint32_t tid, uint64_t address, enum marker_clock clock);

/*
 * Switches on the markers of a process that has a module of version 2. Until the module's constructor runs, there is
 * nothing to switch. `state_address` is in the file's terms. `*was_missed` says that the module ran with them off.
 */
struct error *mailbox_switch_on(struct marker_recorder recorder, const struct file_mapping *mapped,
                                uint64_t state_address, bool *was_missed);
