/*
 * Tells the BPF programs which further memory to copy for a thread in which a function has called another on a
 * different stack. Only the unwind rules of that function know where its caller's frame is, so the recorder learns it
 * from the reads that the unwinder makes. See struct thread_hint.
 */
#pragma once

#include "bpf/snapshot_format.h"
#include "unwind/unwinder.h"

/* How many of the innermost frames lie on the stack that the thread was running on. */
size_t count_frames_on_own_stack(const struct unwound_stack *unwound);

/*
 * Updates the programs' table `hints` from the result of unwinding a snapshot. `keys` and `guessed_top` are those of
 * its struct snapshot_header. Any number of threads may do this at once.
 */
void stack_switches_learn(struct thread_hint *hints, const struct hint_keys *keys, const struct snapshot *snapshot,
                          uint64_t guessed_top, const struct unwound_stack *unwound);
