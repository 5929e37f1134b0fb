/*
 * Writes the recorder's answers to a target that uses version 2 of the span protocol (docs/span-protocol.md). An answer
 * tells the target that it is being recorded, and which clock a thread may read. The protocol makes the recorder write
 * nothing else to a target's memory.
 *
 * Each answer goes into a mailbox: a word that the target has reserved for it. Half of that word is a seal, a value
 * derived from the mailbox's own address. The recorder checks the seal first, so that a wrong address corrupts nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/markers.h"
#include "process/processes.h"

/* The clock that a thread may read to time its markers. The protocol fixes these values. */
enum marker_clock {
	MARKER_NO_CLOCK = 1,
	MARKER_MONOTONIC_CLOCK = 2,
	MARKER_TSC_CLOCK = 3,
};

/* The properties of this recorder that determine its answers. */
struct marker_recorder {
	/* The recorder's id in the protocol. Its slot is this id modulo SPAN_READY_SLOTS. */
	uint32_t id;
	/* The result of tsc_is_trusted(). */
	bool trusts_tsc;
};

/*
 * Returns the fastest clock that a thread can safely read. `batch_flags` are the enum span_batch_flag bits of the batch
 * in which the thread asked for a clock.
 */
enum marker_clock marker_clock_for(struct marker_recorder recorder, uint32_t batch_flags);

/*
 * Writes an answer that names `clock` to the mailbox at `address` in the memory of thread `tid`. Fails only if that
 * memory cannot be opened. If the thread has exited, or the address has no valid seal, it does nothing and succeeds.
 */
struct error *mailbox_answer(struct marker_recorder recorder, uint32_t tid, uint64_t address, enum marker_clock clock);

/*
 * Enables the markers of the process that has mapped a version 2 module (an executable or library with markers), by
 * answering in the two mailboxes that all its modules share. Does nothing if the module's constructor has not run yet.
 *
 * `state_address` is the ELF address of the module's state. `*was_missed` is set if the constructor had already
 * finished and the markers were off, so that some of them may have been missed.
 */
struct error *mailbox_switch_on(struct marker_recorder recorder, const struct file_mapping *mapped,
                                uint64_t state_address, bool *was_missed);
