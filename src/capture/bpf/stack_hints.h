/*
 * Tells the BPF programs where the stacks end whose tops they have to guess: those of coroutines, and of threads with
 * much thread-local data. Later samples then copy what the unwinder needs, no less and no more.
 */
#pragma once

#include "bpf/snapshot_format.h"
#include "unwind/unwinder.h"

/* `hints` is the programs' table. Any number of threads may write to it at once. */
void stack_hints_learn(struct stack_hint *hints, uint32_t pid, const struct snapshot *snapshot, uint64_t guessed_top,
                       const struct unwound_stack *unwound);
